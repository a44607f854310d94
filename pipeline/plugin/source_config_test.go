package plugin_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/taplake/taplake/pipeline/plugin"
)

func TestAConfigMayOnlyReferToItsSecrets(t *testing.T) {
	p, err := plugin.Parse([]byte(`
slug: shop
auth: {type: header, header: X-Key, value: "{{config.user}}:{{config.keys.api}}"}
taps: [{name: t, schema: {}, transportOptions: [{apiType: database, databaseConfig: {driver: mysql, dsn: "{{config.dsn}}", table: t}}]}]`))
	if err != nil {
		t.Fatal(err)
	}
	if problems := p.CheckConfig(json.RawMessage(`{"user": "me", "keys": {"api": {"env": "KEY"}}}`)); len(problems) > 0 {
		t.Error(problems)
	}
	got := p.CheckConfig(json.RawMessage(`{"keys": {"api": "hunter2"}, "dsn": {"value": "hunter2"}}`)).Error()
	if !strings.Contains(got, "config.keys.api: is a secret") || !strings.Contains(got, "config.dsn: is a secret") || strings.Contains(got, "hunter2") {
		t.Errorf("got %s", got)
	}
}

func TestPlaceholdersAndDefaultsAreChecked(t *testing.T) {
	_, err := plugin.Parse([]byte(`
slug: shop
auth: {type: bearer, token: "{{config.token}}"}
configDefaults: {token: abc, headers: [{file: key.pem}]}
taps:
- name: t
  schema: {}
  sync: {incrementalParams: {filterType: simple, sinceParam: s, format: iso}}
  transportOptions: [{apiType: rest, restConfig: {baseUrl: "{{confg.url}}", path: "/{{parent.id | segmnt}}/{{job.id}}"}}]`))
	for _, want := range []string{
		"did you mean config", "did you mean segment", "{{parent.id}} needs the tap to have a parent", "{{job.id}} has a value only",
		`unknown format "iso"`, "configDefaults: refers to a secret", "gives a value to the secret config.token",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in\n%v", want, err)
		}
	}
}
