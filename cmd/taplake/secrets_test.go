package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/taplake/taplake/stages/sync/allow"
)

// harmlessSettings can hold no secret. One that names a file with a secret belongs in the stack's guarded files too.
var harmlessSettings = []string{
	"allow-env", "allow-path", "api-ca", "commit-every", "data", "file-grace", "index-memory", "listen", "log-format", "log-level",
	"metrics-listen", "oidc-audience", "oidc-issuer", "oidc-scope", "oidc-workspace", "public-url", "record-grace", "session-timeout",
	"settings", "sync-slots", "tls-cert", "tls-key", "topic-prefix", "warehouse", "workspace",
}

func TestNoPluginMayReadASettingThatCanHoldASecret(t *testing.T) {
	settings := map[string]bool{}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if _, ok := f.Annotations["setting"]; ok {
				settings[f.Name] = true
			}
		})
		for _, verb := range cmd.Commands() {
			visit(verb)
		}
	}
	visit(rootCommand(func() {}))
	for _, name := range harmlessSettings {
		if !settings[name] {
			t.Errorf("%s is listed as harmless, but is no setting", name)
		}
	}
	for _, policy := range []allow.Policy{{Personal: true}, {Env: []string{"*"}}} {
		for name := range settings {
			variable := "TAPLAKE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
			if policy.For("default").Env(variable) == nil && !slices.Contains(harmlessSettings, name) {
				t.Errorf("a plugin may read %s: add it to the package allow's own variables, or to harmlessSettings", variable)
			}
		}
	}
}
