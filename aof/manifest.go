package aof

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"flotilla/resp"
)

// ManifestSuffix ends the name of the file that lists the parts of a multi-part AOF.
const ManifestSuffix = ".manifest"

// maxManifestBytes is room for thousands of parts.
const maxManifestBytes = 1 << 20

// partsAt returns the files to read, in order.
func partsAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		if path, err = manifestIn(path); err != nil {
			return nil, err
		}
	} else if !strings.HasSuffix(path, ManifestSuffix) {
		return []string{path}, nil
	}
	parts, err := readManifest(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i, name := range parts {
		parts[i] = filepath.Join(filepath.Dir(path), name)
	}
	return parts, nil
}

func manifestIn(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		// Redis writes the next manifest under a temporary name.
		return !strings.HasSuffix(e.Name(), ManifestSuffix) || strings.HasPrefix(e.Name(), "temp-")
	})
	if len(entries) != 1 {
		return "", fmt.Errorf("%s holds %d files named *%s, not one", dir, len(entries), ManifestSuffix)
	}
	return filepath.Join(dir, entries[0].Name()), nil
}

func readManifest(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxManifestBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxManifestBytes {
		return nil, fmt.Errorf("a manifest has at most %d bytes", maxManifestBytes)
	}
	return parseManifest(string(text))
}

// parseManifest returns the names of the base, if any, and of the increments.
func parseManifest(text string) ([]string, error) {
	var base, increments []string
	var lastSequence int64
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		p, err := parsePart(line)
		switch {
		case err != nil:
		case p.role == "b" && base != nil:
			err = errors.New("a second base file")
		case p.role == "b":
			base = []string{p.name}
		case p.role == "i" && p.sequence <= lastSequence:
			err = errors.New("the sequence numbers do not rise")
		case p.role == "i":
			increments, lastSequence = append(increments, p.name), p.sequence
		case p.role != "h": // history, which the base has replaced
			err = fmt.Errorf("unknown file type %.20q", p.role)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if base == nil && increments == nil {
		return nil, errors.New("the manifest lists no files")
	}
	return append(base, increments...), nil
}

type part struct {
	name, role string
	sequence   int64
}

// parsePart reads pairs of words, and like Redis passes over those that it does not know.
func parsePart(line string) (p part, err error) {
	words, ok := resp.SplitLine(line)
	for ; len(words) >= 2; words = words[2:] {
		switch strings.ToLower(string(words[0])) {
		case "file":
			p.name = string(words[1])
		case "type":
			p.role = strings.ToLower(string(words[1]))
		case "seq":
			p.sequence, _ = resp.ParseInt(words[1])
		}
	}
	if !ok || len(words) > 0 || p.name == "" || p.role == "" || p.sequence <= 0 {
		err = errors.New("it is not of the form: file NAME seq NUMBER type b|i|h")
	} else if filepath.Base(p.name) != p.name || !filepath.IsLocal(p.name) || p.name == "." {
		err = fmt.Errorf("%.100q is a path, not a file's name", p.name)
	}
	return p, err
}
