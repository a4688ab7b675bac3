package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	includeDirective = "include"
	variablePrefix   = "FLOTILLA_"

	// MaxFileBytes bounds a configuration file, and an aclfile.
	MaxFileBytes    = 4 << 20
	maxIncludeDepth = 16
	maxFiles        = 1000
)

// Load reads the configuration of `flotilla serve`. args are an optional file and then flags; environ is as
// os.Environ returns it. An error begins with the file and line, the variable or the flag that is at fault.
func Load(args, environ []string) (*Config, error) {
	l := newLoader()
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		if err := l.readFile(args[0]); err != nil {
			return nil, err
		}
		l.config.File, args = args[0], args[1:]
	}
	l.saveRules = nil
	if err := l.readVariables(environ); err != nil {
		return nil, err
	}
	l.saveRules = nil
	if err := l.readFlags(args); err != nil {
		return nil, err
	}
	return l.finish()
}

// A loader applies directives in the order in which it meets them, so the last one wins.
type loader struct {
	config  *Config
	origins map[string]string // where each directive was last given
	depth   int               // of includes
	files   int

	saveRules []SaveRule // from the present source: the files, the variables or the flags
}

func newLoader() *loader {
	return &loader{config: defaults(), origins: make(map[string]string)}
}

// located is an error that already says where it arose.
type located struct{ error }

// locate prefixes err with origin, unless it arose in an included file and so has a more exact one.
func locate(origin string, err error) error {
	if err == nil || errors.As(err, new(located)) {
		return err
	}
	return located{fmt.Errorf("%s: %w", origin, err)}
}

func (l *loader) apply(origin, name string, words []string) error {
	d := directiveByName[strings.ToLower(name)]
	if d == nil {
		return locate(origin, fmt.Errorf("unknown directive %.64q", name))
	}
	origin += ": " + d.name
	if d.name == includeDirective {
		return locate(origin, l.include(words))
	}
	if ignoredNames[d.name] && l.origins[d.name] == "" {
		l.config.Ignored = append(l.config.Ignored, strings.ToLower(name))
	}
	l.origins[d.name] = origin
	err := d.setWords(l.config, words)
	if d.name == saveDirective {
		l.gatherSaveRules()
	}
	if err == nil && d.name == userDirective {
		l.config.users[len(l.config.users)-1].Origin = origin
	}
	if err != nil && len(words) > 1 && slices.ContainsFunc(words[1:], isComment) {
		err = fmt.Errorf("%w (a comment needs a line of its own)", err)
	}
	return locate(origin, err)
}

func isComment(text string) bool { return strings.HasPrefix(text, "#") }

func (l *loader) readFile(path string) error {
	text, err := ReadText(path)
	if err != nil {
		return err
	}
	return l.readText(path, text)
}

// ReadText reads a small file that a person may have saved with a byte-order mark.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	// Without a byte-order mark the bytes pass unchanged: a password need not be UTF-8.
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, MaxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(text) > MaxFileBytes {
		return "", fmt.Errorf("%s is larger than %d MB", path, MaxFileBytes>>20)
	}
	return string(text), nil
}

// Old Macs end lines with a bare CR. Taking that for a space would hide the rest of a file in its first comment.
var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (l *loader) readText(path, text string) error {
	for i, line := range strings.Split(lineEndings.Replace(text), "\n") {
		if line = strings.Trim(line, " \t\v\f"); line == "" || isComment(line) {
			continue
		}
		if err := l.applyLine(fmt.Sprintf("%s:%d", path, i+1), line, nil); err != nil {
			return err
		}
	}
	return nil
}

// applyLine applies a line that is not blank, with more words after those that it holds.
func (l *loader) applyLine(origin, line string, more []string) error {
	words, err := splitWords(line)
	if err != nil {
		return locate(origin, err)
	}
	if len(words) == 0 {
		return locate(origin, errors.New("expected a directive"))
	}
	return l.apply(origin, words[0], append(words[1:], more...))
}

func (l *loader) include(words []string) error {
	if len(words) != 1 {
		return errors.New("takes one path")
	}
	if l.depth == maxIncludeDepth {
		return fmt.Errorf("files are nested more than %d deep; does one include itself?", maxIncludeDepth)
	}
	l.depth++
	defer func() { l.depth-- }()

	paths := []string{l.config.inDir(words[0])}
	if strings.ContainsAny(words[0], "*?[") {
		var err error
		if paths, err = filepath.Glob(paths[0]); err != nil {
			return err
		}
	}
	for _, path := range paths {
		if l.files++; l.files > maxFiles {
			return fmt.Errorf("more than %d files are included", maxFiles)
		}
		if err := l.readFile(path); err != nil {
			return err
		}
	}
	return nil
}

// foreignVariable matches what is not meant for the server: the tests' own variables, the subcommands' passwords,
// and those that Kubernetes sets for every service whose name begins with "flotilla".
var foreignVariable = regexp.MustCompile(`^FLOTILLA_(TEST_|(SOURCE_|SENTINEL_)?PASSWORD=|(\w+_)?(` +
	`SERVICE_(HOST|PORT(_\w+)?)=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=))`)

func (l *loader) readVariables(environ []string) error {
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		variable, value, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, variablePrefix)
		// Templates leave an unset variable empty, and that must not erase the file's password.
		if !ours || value == "" || foreignVariable.MatchString(entry) {
			continue
		}
		name = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
		if err := l.apply(variable, name, []string{value}); err != nil {
			return err
		}
	}
	return nil
}

func isFlag(arg string) bool { return strings.HasPrefix(arg, "--") }

func (l *loader) readFlags(args []string) error {
	const origin = "command line"
	for len(args) > 0 {
		if !isFlag(args[0]) {
			return fmt.Errorf("unexpected argument %q: give one file first, then flags such as --port 7001", args[0])
		}
		end := 1
		for end < len(args) && !isFlag(args[end]) {
			end++
		}
		flag, values := args[0][len("--"):], args[1:end]
		args = args[end:]

		// A flag is a line of the file, so "--port 7001" also works as one argument.
		if name, value, found := strings.Cut(flag, "="); found && !strings.Contains(name, " ") {
			flag, values = name, append([]string{value}, values...)
		}
		if err := l.applyLine(origin, flag, values); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) finish() (*Config, error) {
	c := l.config
	if name, err := c.conflict(); err != nil {
		return nil, locate(l.origins[name], err)
	}
	c.LogFile, c.PidFile, c.UnixSocket = c.inDir(c.LogFile), c.inDir(c.PidFile), c.inDir(c.UnixSocket)
	var err error
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return nil, err
	}
	c.ACLFile = c.inDir(c.ACLFile)
	if c.File != "" {
		if c.File, err = filepath.Abs(c.File); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// inDir resolves a relative path as Redis does, whose working directory is dir.
func (c *Config) inDir(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Dir, path)
}
