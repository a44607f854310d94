package worker

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/taplake/taplake/pipeline/bus"
)

// Claims and shares travel as JSON. The name of the group's protocol carries their version.

// unitList is units in a short form: partitions by owner and topic.
type unitList []unitID

type packedUnits map[string]map[string][]int

func (l unitList) MarshalJSON() ([]byte, error) {
	packed := packedUnits{}
	for _, u := range l {
		if packed[u.Owner] == nil {
			packed[u.Owner] = map[string][]int{}
		}
		packed[u.Owner][u.Topic] = append(packed[u.Owner][u.Topic], u.Partition)
	}
	return json.Marshal(packed)
}

func (l *unitList) UnmarshalJSON(text []byte) error {
	var packed packedUnits
	if err := json.Unmarshal(text, &packed); err != nil {
		return err
	}
	for owner, topics := range packed {
		for topic, partitions := range topics {
			for _, p := range partitions {
				*l = append(*l, unitID{owner, Unit{topic, p}})
			}
		}
	}
	return nil
}

func (l unitList) partitions() map[string][]int32 {
	partitions := map[string][]int32{}
	for _, u := range l {
		if u.Topic != "" && !slices.Contains(partitions[u.Topic], int32(u.Partition)) {
			partitions[u.Topic] = append(partitions[u.Topic], int32(u.Partition))
		}
	}
	return partitions
}

func (c claim) encode() bus.Claim {
	data, _ := json.Marshal(c) // it has only text and numbers
	return bus.Claim{Topics: slices.Sorted(maps.Keys(c.Known.partitions())), Data: data}
}

// assignEncoded is assign as the bus calls it. A member whose claim is unreadable gets nothing.
func assignEncoded(encoded map[string][]byte) map[string]bus.Share {
	claims := make(map[string]claim, len(encoded))
	for member, data := range encoded {
		var c claim
		if json.Unmarshal(data, &c) == nil {
			claims[member] = c
		}
	}
	units, shares := assign(claims), make(map[string]bus.Share, len(encoded))
	for member := range encoded {
		data, _ := json.Marshal(units[member]) // as above
		shares[member] = bus.Share{Partitions: units[member].partitions(), Data: data}
	}
	return shares
}

func decodeShare(data []byte) (units unitList, err error) {
	if err := json.Unmarshal(data, &units); err != nil {
		return nil, fmt.Errorf("the group's leader sent an unreadable share: %w", err)
	}
	return units, nil
}
