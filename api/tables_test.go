package api_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/test/rig"
)

func TestAFlattenedObjectIsDescribedAndFoundUntilItIsHidden(t *testing.T) {
	f := newFixture(t)
	const object = `"shipTo": {"type": "object", "description": "Where the parcel goes"%s, "properties": {"city": {"type": "string"}, "zip": {"type": "string"}}}`
	said := func() (lines []string) {
		for _, field := range call(f, api.DescribeTables, orders).Tables[0].Fields {
			if field.Columns != nil {
				lines = append(lines, fmt.Sprint(field.Key, " ", field.Description, " ", field.Columns))
			}
		}
		for _, hit := range call(f, api.SearchCatalog, api.SearchTerms{Text: "parcel"}).Items {
			lines = append(lines, hit.Table+" "+hit.Key)
		}
		return lines
	}
	tap := f.applyOrders(fmt.Sprintf(object, ""))
	rig.SameLines(t, "the object", said(), "ship_to__* Where the parcel goes [ship_to__city ship_to__zip]", "shop.orders ship_to__*")

	hidden := json.RawMessage(schemaOf(fmt.Sprintf(object, `, "x-exclude": true`)))
	call(f, api.PatchTap, api.TapPatch{ByID: api.ByID{ID: tap.ID}, TapSettings: api.TapSettings{OutputSchema: hidden}})
	rig.Same(t, "what is said of it once it is hidden", len(said()), 0)
}
