package iceberg

import "strings"

// FolderOf is the folder of the table whose metadata is at a location, with a slash at its end. No other table has or had it.
func FolderOf(metadata string) string { return metadata[:strings.LastIndex(metadata, "/metadata/")+1] }
