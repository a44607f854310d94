package tableplan

// Flattened is an object that has reader text and no column to carry it, since each of its fields became one.
type Flattened struct {
	// Path leads to it from the row's object.
	Path []string `json:"path"`
	// Name is what the names of its columns start with.
	Name string `json:"name"`
	Docs Docs   `json:"docs"`
}

// Holds reports whether a top-level column is one of the object's.
func (f *Flattened) Holds(c *Column) bool { return c.Origin == FromRecord && HasPrefix(c.Path, f.Path) }
