package sync

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/taplake/taplake/pipeline/control"
	"github.com/taplake/taplake/pipeline/plugin"
	"github.com/taplake/taplake/stages/sync/source"
)

// Declarations reads what a connection serves, and its plugin.
func Declarations(ctx context.Context, db *control.DB, connectionID string) (control.Spec, *plugin.Plugin, error) {
	spec, err := db.ServingSpec(ctx, connectionID)
	if err != nil {
		return spec, nil, err
	}
	p, err := plugin.Parse(spec.Plugin)
	return spec, p, err
}

// Refusal says why a tap cannot be synced now, or is nil.
func Refusal(tap control.Tap) error {
	name := tap.Connection + "." + tap.Name
	switch {
	case !tap.Enabled:
		return fmt.Errorf("%s is disabled; enable it with `taplake tap enable %[1]s`", name)
	case tap.Attached:
		return fmt.Errorf("%s reads the topic %s, which taplake never writes to", name, tap.Topic)
	case tap.Stopped != "":
		return fmt.Errorf("%s is stopped: %s", name, tap.Stopped)
	}
	return nil
}

// StoredMark reads how far a tap has been read.
func StoredMark(ctx context.Context, db *control.DB, tapID string) (mark source.Mark, err error) {
	body, err := db.SyncMark(ctx, tapID)
	if err == nil && body != nil {
		err = json.Unmarshal(body, &mark)
	}
	if mark.Format > source.MarkFormat {
		err = fmt.Errorf("the watermark has format %d, which is newer than this taplake: upgrade it", mark.Format)
	}
	return mark, err
}
