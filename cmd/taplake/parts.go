package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
)

const partsFormat = 1

// parts is parts.json: what the last stack on a folder was made of. A command that runs the stack itself
// must use the same, or it would take the folder's taps for broken.
type parts struct {
	Format      int      `json:"format"`
	Cluster     []string `json:"cluster,omitempty"` // the flags that named a cluster's parts
	Warehouse   string   `json:"warehouse,omitempty"`
	TopicPrefix string   `json:"topicPrefix"`
}

func (a *app) clusterFlags() (flags []string) {
	if a.kafka != "" {
		flags = append(flags, "--kafka")
	}
	if a.database != "" {
		flags = append(flags, "--database")
	}
	return flags
}

func (a *app) noteParts(dir folder) (err error) {
	p := parts{partsFormat, a.clusterFlags(), a.warehouse, a.tuning.kafka.Prefix}
	if p.Warehouse != "" && !strings.Contains(p.Warehouse, "://") {
		if p.Warehouse, err = filepath.Abs(p.Warehouse); err != nil {
			return err
		}
	}
	return dir.writeJSON(partsFile, p)
}

// adoptParts makes the settings those of the folder's last stack, if that was an embedded one.
func (a *app) adoptParts(dir folder) error {
	var last parts
	if _, err := dir.readJSON(partsFile, &last); err != nil {
		return err
	}
	if flags := append(a.clusterFlags(), last.Cluster...); len(flags) > 0 {
		return fmt.Errorf("no server runs on %s, and with %s its stack is not one that a single command may run; start `taplake up`, or give --url and --token", dir, flags[0])
	}
	a.warehouse, a.tuning.kafka.Prefix = cmp.Or(a.warehouse, last.Warehouse), cmp.Or(last.TopicPrefix, a.tuning.kafka.Prefix)
	return a.noteParts(dir)
}
