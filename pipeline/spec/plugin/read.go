package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/taplake/taplake/pipeline/limits"
	"github.com/taplake/taplake/pipeline/spec/document"
	"github.com/taplake/taplake/pipeline/spec/schema"
	"github.com/taplake/taplake/pipeline/spec/tableplan"
)

// Parse reads a plugin from JSON or YAML, and opens no file. It checks the declarations, but not the
// schemas: that is the planner's part. An error is of type Problems, and comes with as much of the
// plugin as could be read, if any.
func Parse(data []byte) (*Plugin, error) {
	p, problems := decode(data, nil)
	return p, problems.Err()
}

// Load is like Parse for a file, and bundles the schema files that the plugin refers to.
func Load(file string) (*Plugin, error) {
	return load(file, func(name string) (fs.File, error) { return os.Open(filepath.FromSlash(name)) })
}

// LoadFS is like Load for a file of fsys.
func LoadFS(fsys fs.FS, file string) (*Plugin, error) { return load(file, fsys.Open) }

type opener func(name string) (fs.File, error)

func load(file string, open opener) (*Plugin, error) {
	data, err := open.read(file)
	if err != nil {
		return nil, Problems{{Place: document.Place{File: file}, Message: err.Error()}}
	}
	p, problems := decode(data, func(name string) (fs.File, error) {
		if filepath.IsAbs(name) {
			return open(name)
		}
		return open(path.Join(path.Dir(filepath.ToSlash(file)), name))
	})
	if p != nil {
		p.File = file
	}
	return p, problems.In(file).Err()
}

// IsFile reports whether a JSON or YAML file is meant as a plugin, and not as a schema, a config or a sample. One with
// a slug, and its taps under another name, is a plugin too, so that it is refused and not passed over.
func IsFile(file string) (bool, error) {
	v, err := opener(func(name string) (fs.File, error) { return os.Open(name) }).parse(file, document.Place{File: file})
	if err != nil || v.Kind != document.Object {
		return false, err
	}
	tapLike := func(m document.Member) bool {
		return m.Value.Kind == document.Array && len(m.Value.Items) > 0 && m.Value.Items[0].Get("schema") != nil
	}
	return v.Get("taps") != nil || v.Get("slug") != nil && slices.ContainsFunc(v.Members, tapLike), nil
}

// ReadConfig reads a connection's config from a JSON or YAML file, and returns it as a JSON object.
func ReadConfig(file string) (json.RawMessage, error) {
	at := document.Place{File: file}
	config, err := opener(func(name string) (fs.File, error) { return os.Open(name) }).parse(file, at)
	if err != nil {
		return nil, err
	}
	if config.Kind != document.Object {
		return nil, Problems{{Place: at, Message: fmt.Sprintf("is %s; write the config as an object of names and values", config.Describe())}}
	}
	return config.JSON(), nil
}

func (open opener) read(name string) (data []byte, err error) {
	file, err := open(name)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, limits.DocumentBytes+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("cannot be read: %w; check the path", failure.Err)
	}
	return data, err
}

func (open opener) lacks(name string) bool {
	file, err := open(name)
	if err == nil {
		file.Close()
	}
	return errors.Is(err, fs.ErrNotExist)
}

// parse's error is of type Problems.
func (open opener) parse(name string, at document.Place) (*document.Value, error) {
	data, err := open.read(name)
	if err != nil {
		return nil, Problems{{Place: at, Message: err.Error()}}
	}
	return document.Parse(data, at)
}

// decode reads schema files with open, unless that is nil.
func decode(data []byte, open opener) (*Plugin, Problems) {
	root, err := document.Parse(data, document.Place{})
	if problems, failed := errors.AsType[Problems](err); failed {
		return nil, problems
	}
	if root.Kind != document.Object {
		return nil, Problems{{Message: fmt.Sprintf("is %s, not a plugin; write an object with slug and taps", root.Describe())}}
	}
	p := new(Plugin)
	problems := document.Decode(root, p)
	if len(p.Taps) > limits.PluginTaps {
		problems.Add(document.Place{Path: "taps"}, "has more than %d taps; split the plugin", limits.PluginTaps)
		return nil, problems
	}
	b := bundler{plugin: p, open: open}
	for i := range p.Taps {
		b.bundle(i)
	}
	return p, append(append(problems, b.problems...), p.Validate()...)
}

// bundler copies into a plugin the files that its schemas need.
type bundler struct {
	plugin   *Plugin
	open     opener
	problems Problems
}

func (b *bundler) bundle(index int) {
	tap := &b.plugin.Taps[index]
	var name string
	if json.Unmarshal(tap.Schema, &name) == nil && name != "" {
		tap.Schema, tap.SchemaFile = nil, path.Clean(strings.ReplaceAll(name, `\`, "/"))
		root, err := b.file(tap.SchemaFile)
		if err != nil {
			b.problems.Add(TapPlace(index).Key("schema"), "%v", err)
			return
		}
		tap.Schema = root.JSON()
	}
	if source, err := b.plugin.SchemaOf(index); err == nil && b.open != nil {
		source.Open = b.file
		schema.Read(source) // to open what it refers to; the planner reads it again, and reports on it
	}
}

func (b *bundler) file(name string) (*document.Value, error) {
	if b.open == nil || b.plugin.SchemaFiles[name] != nil {
		return b.plugin.openBundled(name)
	}
	root, err := b.open.parse(name, document.Place{File: name})
	if err != nil {
		if problems, ok := errors.AsType[Problems](err); ok && !b.open.lacks(name) {
			b.problems = append(b.problems, problems...)
		}
		return b.plugin.openBundled(name) // whose error is for the place that names the file
	}
	if b.plugin.SchemaFiles == nil {
		b.plugin.SchemaFiles = map[string]json.RawMessage{}
	}
	b.plugin.SchemaFiles[name] = root.JSON()
	return root, nil
}

func (p *Plugin) openBundled(name string) (*document.Value, error) {
	if p.SchemaFiles[name] == nil {
		return nil, fmt.Errorf("the file %s is missing or unreadable; put it at that path from the plugin file, or write the schema inline", name)
	}
	return document.Parse(p.SchemaFiles[name], document.Place{File: name})
}

// SchemaOf returns the schema of the tap at an index, with the plugin's files to refer to.
// An error is of type Problems.
func (p *Plugin) SchemaOf(index int) (schema.Source, error) {
	tap, at := &p.Taps[index], TapPlace(index).Key("schema")
	if tap.SchemaFile != "" {
		at = document.Place{File: tap.SchemaFile}
	}
	root, err := document.Parse(tap.Schema, at)
	return schema.Source{Root: root, File: tap.SchemaFile, Open: p.openBundled}, err
}

// TapPlace is where the tap at an index is declared.
func TapPlace(index int) document.Place { return document.Place{Path: "taps"}.Index(index) }

// The length of docs.title, in characters.
const (
	shortestTitle = 2
	longestTitle  = 80
)

// validator finds what is wrong between declarations that are each well formed. It passes over a
// required key that is empty, which decoding has reported.
type validator struct {
	plugin   *Plugin
	problems Problems
}

// Validate checks the declarations against one another. Parse and Load have done so.
func (p *Plugin) Validate() Problems {
	v := validator{plugin: p}
	v.name(document.Place{Path: "slug"}, p.Slug, checkSlug)
	if p.Auth != nil {
		v.auth(document.Place{Path: "auth"}, p.Auth)
	}
	v.writtenSecrets()
	v.configDefaults(document.Place{Path: "configDefaults"}, p.ConfigDefaults)
	first := map[string]int{}
	for i := range p.Taps {
		tap, at := &p.Taps[i], TapPlace(i)
		if earlier, taken := first[tap.Name]; taken && tap.Name != "" {
			v.problems.Add(at.Key("name"), "taps[%d] is called %s too; rename one", earlier, tap.Name)
		} else {
			first[tap.Name] = i
		}
		v.tap(at, tap)
		v.source(at, tap)
		v.retention(at, tap)
	}
	return v.problems
}

func (v *validator) name(at document.Place, name string, check func(string) error) {
	if err := check(name); err != nil && name != "" {
		v.problems.Add(at, "%v", err)
	}
}

func (v *validator) tap(at document.Place, tap *Tap) {
	v.name(at.Key("name"), tap.Name, checkTapName)
	if tap.Source != nil {
		v.name(at.Key("source").Key("topic"), tap.Source.Topic, CheckTopicName)
		if tap.Source.Where != nil {
			v.where(at.Key("source").Key("where"), tap.Source.Where)
		}
	}
	if tap.DeduplicateAcrossLoads && tap.Kind() != tableplan.Event {
		v.problems.Add(at, "deduplicateAcrossLoads is only for events; remove it, or set dataKind to event")
	}
	if n := utf8.RuneCountInString(tap.Docs.Title); n > 0 && n < shortestTitle || n > longestTitle {
		v.problems.Add(at.Key("docs").Key("title"), "has a length of %d; write %d to %d characters", n, shortestTitle, longestTitle)
	}
	if key := tap.ResponseExtraction.SyntheticPrimaryKey; key != nil {
		v.syntheticKey(at.Key("responseExtraction").Key("syntheticPrimaryKey"), key, tap.ResponseExtraction.PrimaryKey)
	}
}

func (v *validator) syntheticKey(at document.Place, key *SyntheticPrimaryKey, primaryKey string) {
	if len(key.Fields) == 0 && key.FieldsConfigKey == "" {
		v.problems.Add(at, `has nothing to hash; list fields, or write ["*"] for all of them`)
	}
	if len(key.Fields) > 1 && slices.Contains(key.Fields, "*") {
		v.problems.Add(at.Key("fields"), `has "*" beside other fields; keep it alone, or remove it`)
	}
	if key.OutputField == "" && primaryKey == "" {
		v.problems.Add(at, "has no field to hold the hash; set outputField, or responseExtraction.primaryKey")
	}
}
