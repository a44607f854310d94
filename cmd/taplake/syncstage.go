package main

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/taplake/taplake/stages/sync"
)

// declareSyncSettings adds the settings of the sync stage.
func (t *tuning) declareSyncSettings(f *pflag.FlagSet) {
	p := &t.sync.Policy
	f.IntVar(&t.sync.Slots, "sync-slots", sync.DefaultSlots, "`number` of syncs that a worker runs at once; each holds a page for every parent that it is reading")
	f.StringSliceVar(&p.Env, "allow-env", nil, "[workspace=]`pattern` of variables that a config may name as secrets; a plugin can send them anywhere")
	f.StringSliceVar(&p.Paths, "allow-path", nil, "[workspace=]`folder` or s3:// prefix that plugins may read files and secrets from")
	f.StringSliceVar(&p.Commands, "allow-command", nil, "[workspace=]`command` line of a Singer tap that plugins may run; a final * allows any further arguments")
}

func runSync(ctx context.Context, s *stack) error {
	o, kafka := s.tuning.sync, s.tuning.kafka
	o.OnRequestOnly, o.Alone, o.Policy.Personal = s.ownsStack, s.kafka == "", s.ownsStack || s.personal
	o.Policy.Own = []string{s.data, s.lake.Objects.Root(), s.settingsFile, kafka.TLS.KeyFile, kafka.SASL.TokenFile}
	if file := cmp.Or(s.database, "://"); !strings.Contains(file, "://") {
		o.Policy.Own = append(o.Policy.Own, file, file+"-wal")
	}
	o.Policy.Own = slices.DeleteFunc(o.Policy.Own, func(path string) bool { return path == "" })
	return sync.Run(ctx, s.env, o)
}

// onLoopback reports whether only this machine can reach a listener.
func onLoopback(listen string) bool {
	host, _, _ := net.SplitHostPort(listen)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
