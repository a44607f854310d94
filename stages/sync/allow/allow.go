// Package allow decides what a plugin may reach on the machine that syncs it, and a mirror on the one that keeps it.
//
// Plugins and configs arrive through the API, from anyone who may write to a workspace. Unchecked,
// {env: TAPLAKE_DATABASE} in a header would send the server's own credentials to any host, and a
// file glob would copy one workspace's tables into another's.
package allow

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// defaultWorkspace is the one to which an entry without a workspace applies.
const defaultWorkspace = "default"

// Policy is what the operator has allowed. An entry of its lists is for the default workspace,
// unless it starts with another's name and "=", or with "*=" for all.
type Policy struct {
	// Env has patterns for the names of variables, as in GITHUB_*.
	Env []string
	// Paths has folders, files and s3:// prefixes.
	Paths []string
	// Commands has whole command lines. One that ends in " *" may be given further arguments.
	Commands []string
	// Personal is set on a stack that serves one person's machine. There an empty Env or Paths
	// leaves an admin of the default workspace free to name any variable or file that is not taplake's own.
	Personal bool
	// Own lists taplake's own folders, files and prefixes, which nothing opens.
	Own []string
	// Stage is the one whose workers these are the settings of, for errors. The default is sync.
	Stage string
}

func (p Policy) stage() string { return cmp.Or(p.Stage, "sync") }

// Workspace is a policy as it applies to one workspace.
type Workspace struct {
	policy Policy
	name   string
	// unvetted names the parts of a connection that cost it the freedom of a personal stack.
	unvetted []string
}

// For gives the policy of a workspace.
func (p Policy) For(workspace string) Workspace { return Workspace{policy: p, name: workspace} }

// Unvetted gives the policy for a connection of which the named parts were set without an admin token.
func (w Workspace) Unvetted(parts []string) Workspace {
	if variables, paths := w.Free(); variables || paths {
		w.unvetted = parts
	}
	return w
}

// Free reports whether variables and paths may be named that are not listed.
func (w Workspace) Free() (variables, paths bool) {
	_, variables = w.entries(w.policy.Env)
	_, paths = w.entries(w.policy.Paths)
	return variables, paths
}

// entries gives those of a list that apply, and whether the workspace needs none.
func (w Workspace) entries(list []string) (mine []string, free bool) {
	for _, entry := range list {
		owner, rest, found := strings.Cut(entry, "=")
		if !found || strings.ContainsAny(owner, " /") {
			owner, rest = defaultWorkspace, entry
		}
		if owner == w.name || owner == "*" {
			mine = append(mine, rest)
		}
	}
	return mine, len(list) == 0 && w.policy.Personal && w.name == defaultWorkspace && len(w.unvetted) == 0
}

func (w Workspace) refuse(what, flag, entry string) error {
	if w.name != defaultWorkspace {
		entry = w.name + "=" + entry
	}
	if len(w.unvetted) > 0 && flag != "--allow-command" {
		what += ", in a connection where a token without admin set " + strings.Join(w.unvetted, " and ") + ","
	}
	return fmt.Errorf("%s is not allowed; the operator can allow it by starting the %s stage with %s %q", what, w.policy.stage(), flag, entry)
}

// ownVariables may hold taplake's own credentials, as may a URL or a command line. Only an entry that spells one out
// allows it. A test of the command fails for a setting that is neither here nor known to be harmless.
var ownVariables = []string{
	"TAPLAKE_ADMIN_TOKEN", "TAPLAKE_TOKEN", "TAPLAKE_URL", "TAPLAKE_DATABASE", "TAPLAKE_ALLOW_COMMAND",
	"TAPLAKE_KAFKA*", "TAPLAKE_TRINO*", "TAPLAKE_SCHEMA_REGISTRY*", "TAPLAKE_EMBEDDINGS*",
	// These are read by its libraries.
	"AWS_*", "PGPASSWORD", "PGSSLPASSWORD", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy",
}

// Env refuses a variable that may not be read.
func (w Workspace) Env(name string) error {
	matches := func(pattern string) bool { ok, _ := path.Match(pattern, name); return ok }
	mine, free := w.entries(w.policy.Env)
	if slices.Contains(mine, name) || !slices.ContainsFunc(ownVariables, matches) && (free || slices.ContainsFunc(mine, matches)) {
		return nil
	}
	return w.refuse("the variable "+name, "--allow-env", name)
}

// systemFolders show the process's own memory, variables and open files.
var systemFolders = []string{"/proc", "/sys", "/dev/fd"}

// Path refuses a file or s3:// location that may not be read. It gives the one to open, in which
// links have been followed.
func (w Workspace) Path(location string) (string, error) {
	resolved := resolve(location)
	within := func(folder string) bool {
		return strings.HasPrefix(resolved+"/", strings.TrimSuffix(resolve(folder), "/")+"/")
	}
	if slices.ContainsFunc(slices.Concat(w.policy.Own, systemFolders), within) {
		return "", fmt.Errorf("%s belongs to taplake or the system, and no plugin may read it", location)
	}
	if mine, free := w.entries(w.policy.Paths); !free && !slices.ContainsFunc(mine, within) {
		return "", w.refuse("the path "+location, "--allow-path", location)
	}
	return resolved, nil
}

// resolve follows links as far as the path exists.
func resolve(location string) string {
	if key, ok := strings.CutPrefix(location, "s3://"); ok {
		return "s3:/" + path.Clean("/"+key)
	}
	absolute, err := filepath.Abs(strings.TrimPrefix(location, "file://"))
	if err != nil {
		return location
	}
	if target, err := filepath.EvalSymlinks(absolute); err == nil {
		return target
	}
	if parent := filepath.Dir(absolute); parent != absolute {
		return filepath.Join(resolve(parent), filepath.Base(absolute))
	}
	return absolute
}

// Command refuses a command line that may not be run. The arguments count, since those of an
// interpreter are a program.
func (w Workspace) Command(command []string) error {
	mine, _ := w.entries(w.policy.Commands)
	for _, entry := range mine {
		fixed, open := strings.CutSuffix(entry, " *")
		words := strings.Fields(fixed)
		if len(words) > 0 && (slices.Equal(words, command) || open && len(command) > len(words) && slices.Equal(words, command[:len(words)])) {
			return nil
		}
	}
	line := strings.Join(command, " ")
	return w.refuse("the command "+line, "--allow-command", line)
}
