package writers

import (
	"cmp"
	"context"
	"errors"

	"github.com/taplake/taplake/pipeline/data/decode"
	"github.com/taplake/taplake/pipeline/data/record"
)

// Known is WritersOf for whoever only wants to see what a message says. Where the message lacked a schema in its
// day, it takes any that the tap has had under that ID. It asks no registry and stores nothing.
func (p *Past) Known(ctx context.Context, m *record.Message, at record.Source, formats decode.Formats) (w decode.Writers, err error) {
	if !formats.NeedSchemas() {
		return w, nil
	}
	if p.sightings == nil {
		if p.sightings, err = readSightings(ctx, p.DB.Store, p.Target.ID); err != nil {
			return w, err
		}
	}
	w = formats.Writers(m, func(id decode.ID) *decode.Writer {
		of := p.sightings[sighted{at.Incarnation, id}]
		writer, failure := load(ctx, p.DB.Store, cmp.Or(inForce(of, at.Partition, at.Offset).Hash, anyKnown(of).Hash))
		err = errors.Join(err, failure)
		return writer
	})
	return w, err
}
