package observe

import (
	"fmt"
	"strconv"
	"strings"
)

// Printable quotes a name unless it is one plain word, so that no byte of it can command a terminal,
// hide, or reorder the text around it. nameBytes is its length before any cut.
func Printable(name string, nameBytes int) string {
	const maxShownBytes = 200
	shown := name[:min(len(name), maxShownBytes)]
	quoted := strconv.Quote(shown)
	switch {
	case len(shown) < nameBytes:
		return fmt.Sprintf("%s... (%d bytes)", quoted, nameBytes)
	case name == "" || strings.Contains(name, " ") || quoted != `"`+name+`"`:
		return quoted
	}
	return name
}
