package api

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/sinks/tables"
)

// Person is a row of identity.people. Text that the table lacks is empty, here and in Account.
type Person struct {
	ID           string `json:"id"`
	Name         string `json:"name"`
	Email        string `json:"email"`
	AccountCount int64  `json:"accountCount"`
}

// Account is a row of identity.accounts.
type Account struct {
	Connection string `json:"connection"`
	AccountID  string `json:"accountId"`
	Name       string `json:"name"`
	Email      string `json:"email"`
}

// AccountLink is a row of identity.links.
type AccountLink struct {
	Connection      string `json:"connection"`
	AccountID       string `json:"accountId"`
	OtherConnection string `json:"otherConnection"`
	OtherAccountID  string `json:"otherAccountId"`
	Evidence        string `json:"evidence" doc:"email, external_id or external_email"`
	Value           string `json:"value" doc:"The email or ID that they share"`
}

// PersonAccounts is a person, their accounts, and why those are one person's.
type PersonAccounts struct {
	Person
	Accounts []Account     `json:"accounts"`
	Links    []AccountLink `json:"links"`
}

// PeopleRequest picks people.
type PeopleRequest struct {
	Paging
	Text string `query:"q" json:"-" doc:"Only people with an account whose name, email or ID holds each of these words, whatever the case and the accents"`
}

// ListPeople lists the people that identity resolution found.
var ListPeople = Route[PeopleRequest, Page[Person]]{
	Name: "listPeople", Method: http.MethodGet, Path: "/api/people", Needs: Query, Unfiltered: true,
	Summary: "List people by name",
	Handle:  listPeople,
}

// GetPerson reads one person.
var GetPerson = Route[ByID, PersonAccounts]{
	Name: "getPerson", Method: http.MethodGet, Path: "/api/people/{id}", Needs: Query, Unfiltered: true,
	Summary: "Get a person's accounts, and the evidence that joins them",
	Handle:  getPerson,
}

func listPeople(c *Call, in PeopleRequest) (Page[Person], error) {
	words, matching := strings.Fields(plainName(in.Text)), map[string]bool{}
	if len(words) > 0 {
		err := c.eachAccount(func(personID string, a Account) {
			text := plainName(a.Name + "\n" + a.Email + "\n" + a.AccountID)
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
				matching[personID] = true
			}
		})
		if err != nil {
			return Page[Person]{}, err
		}
	}
	people, err := newPageBuilder(in.Paging, func(p Person) string { return plainName(cmp.Or(p.Name, p.Email, p.ID)) + " " + p.ID })
	if err != nil {
		return Page[Person]{}, err
	}
	err = c.eachPerson(func(p Person) {
		if len(words) == 0 || matching[p.ID] {
			people.offer(p)
		}
	})
	if err != nil {
		return Page[Person]{}, err
	}
	return people.page()
}

func getPerson(c *Call, in ByID) (PersonAccounts, error) {
	out := PersonAccounts{Accounts: []Account{}, Links: []AccountLink{}}
	theirs := map[[2]string]bool{}
	err := errors.Join(
		c.eachPerson(func(p Person) {
			if p.ID == in.ID {
				out.Person = p
			}
		}),
		c.eachAccount(func(personID string, a Account) {
			if personID == in.ID {
				out.Accounts, theirs[[2]string{a.Connection, a.AccountID}] = append(out.Accounts, a), true
			}
		}),
		c.eachDerived(tables.Links, "connection account_id other_connection other_account_id evidence value", func(v cells) {
			if theirs[[2]string{v.text(0), v.text(1)}] {
				out.Links = append(out.Links, AccountLink{v.text(0), v.text(1), v.text(2), v.text(3), v.text(4), v.text(5)})
			}
		}))
	if err == nil && out.ID == "" {
		return out, NotFound("person %s: not found", in.ID)
	}
	slices.SortFunc(out.Accounts, func(a, b Account) int {
		return cmp.Or(cmp.Compare(a.Connection, b.Connection), cmp.Compare(a.AccountID, b.AccountID))
	})
	return out, err
}

func (c *Call) eachPerson(visit func(Person)) error {
	return c.eachDerived(tables.People, "person_id name email account_count", func(v cells) {
		visit(Person{v.text(0), v.text(1), v.text(2), v.number(3)})
	})
}

func (c *Call) eachAccount(visit func(personID string, a Account)) error {
	return c.eachDerived(tables.Accounts, "person_id connection account_id name email", func(v cells) {
		visit(v.text(0), Account{v.text(1), v.text(2), v.text(3), v.text(4)})
	})
}

// eachDerived reads some columns of a derived table, which a workspace lacks until its first tap.
func (c *Call) eachDerived(t *tables.Table, columns string, visit func(cells)) error {
	stored, err := c.Lake.Current(c, t.In(c.Workspace))
	if errors.Is(err, control.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	files, err := stored.Plan(c)
	if err != nil {
		return err
	}
	return c.eachRow(t.Pick(strings.Fields(columns)...), visit, files...)
}
