package keystate

import (
	"github.com/taplake/taplake/pipeline/data/position"
	"github.com/taplake/taplake/pipeline/data/record"
)

// Two states that differ may still decide alike from here on. These take out of a state what makes no difference on
// some kinds of tap, so that the rest can be compared. Nothing may compete with it afterwards.

// BlurRecord takes out what a key without a row remembers of its last record.
func (k *State) BlurRecord() {
	if !k.Live {
		k.Fingerprint, k.source, k.hadRecord, k.Parent = 0, record.Source{}, false, nil
	}
}

// BlurLoads takes out which loads have had the key.
func (k *State) BlurLoads() { k.Seen, k.Origin = 0, Origin{Parent: k.Parent} }

// BlurRounds takes out of a change stream's ordering values how often they have started again.
func (k *State) BlurRounds() {
	position.ClearRound(k.Order)
	for _, kept := range k.Kept {
		position.ClearRound(kept.From)
	}
}

// BlurWinner takes out the winner, for a deletion that something else remembers.
func (k *State) BlurWinner() { k.Version, k.known = Version{}, false }
