package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/taplake/taplake/api"
	"github.com/taplake/taplake/test/rig"
)

func TestPeopleAreFoundWhateverTheirAccents(t *testing.T) {
	f := newFixture(t)
	f.applyOrders(`"email": {"type": "string", "x-transformPersonEmail": true}, "name": {"type": "string", "x-transformPersonName": true}`,
		`"identityDirectory": true`)
	names := []string{"Dirección General", "Équipe Re\u0301seau", "Groß Lager", "Łódź Depot", "Støtte", "Yardım İşleri", "Zurich Office", "Γραφείο", "مُدِير", "काम"}
	var records []string
	for i, name := range names {
		records = append(records, fmt.Sprintf(`{"id": "u%d", "email": "p%[1]d@example.com", "name": %q}`, i, name))
	}
	f.send(1, false, records...)
	found := func(text string) string {
		var all []string
		for _, person := range call(f, api.ListPeople, api.PeopleRequest{Text: text}).Items {
			all = append(all, person.Name)
		}
		return strings.Join(all, ", ")
	}
	rig.Same(t, "everyone, in the order of the plain letters", found(" "), strings.Join(names, ", "))
	for text, want := range map[string]string{
		"direccion": names[0], "GENERAL dirèccio\u0301n": names[0], "equipe réseau": names[1], "gross": names[2], "lodz": names[3], "stotte": names[4],
		"YARDIM isleri": names[5], "Zürich": names[6], "ΓΡΑΦΕΙΟ": names[7], "مدير": names[8], "कम": "", "zürich depot": "",
	} {
		rig.Same(t, text, found(text), want)
	}
}
