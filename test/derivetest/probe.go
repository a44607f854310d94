package derivetest

import "slices"

// Probe is a query for DuckDB or Trino that lists what a reader sees, in the column seen.
const Probe = `SELECT 'files ' || id AS seen FROM providers.docs.files
	UNION ALL SELECT 'notes ' || parent_pk FROM providers.docs.files__notes
	UNION ALL SELECT 'folders ' || CAST(id AS varchar) FROM providers.docs.folders
	UNION ALL SELECT 'groups ' || id FROM providers.docs.groups
	UNION ALL SELECT 'people ' || id FROM providers.hub.people
	UNION ALL SELECT 'accounts ' || account_id FROM providers.identity.accounts
	UNION ALL SELECT 'grants ' || resource_id FROM providers.access.grants
	ORDER BY 1`

// Seen is what Probe should give a reader.
func (o *Org) Seen(reader string) []string {
	return o.seen(reader, map[string]string{"files": "files", "notes": "files", "folders": "folders", "groups": "groups"})
}

// ShapesProbe is Probe for the taps that narrow or have an access.openTo.
const ShapesProbe = `SELECT 'pages ' || id AS seen FROM providers.docs.pages
	UNION ALL SELECT 'posts ' || id FROM providers.docs.posts
	UNION ALL SELECT 'shares ' || id FROM providers.docs.page_shares
	ORDER BY 1`

// SeenOfShapes is what ShapesProbe should give a reader.
func (o *Org) SeenOfShapes(reader string) []string {
	return o.seen(reader, map[string]string{"pages": "pages", "posts": "posts", "shares": "page_shares"})
}

func (o *Org) seen(reader string, tapsByLabel map[string]string) (seen []string) {
	for label, tap := range tapsByLabel {
		for _, key := range o.Open(reader, tap) {
			seen = append(seen, label+" "+key)
		}
	}
	slices.Sort(seen)
	return seen
}
