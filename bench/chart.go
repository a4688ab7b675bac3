package main

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"io"
	"strconv"
	"strings"
)

// chart draws the ratios of the first table of rates on a Markdown page as an SVG image.
func chart(page io.Reader, out io.Writer) error {
	const labelWidth, unitWidth, rowHeight, top = 400, 110, 24, 28
	text, err := io.ReadAll(page)
	if err != nil {
		return err
	}
	var bars bytes.Buffer
	y, width := top, 0
	for line := range strings.Lines(string(text)) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		if len(cells) < 4 || !strings.HasSuffix(cells[1], "/s") {
			if y > top {
				break
			}
			continue
		}
		label := cells[len(cells)-3]
		ratio, err := strconv.ParseFloat(strings.TrimSuffix(label, "×"), 64)
		if err != nil {
			return fmt.Errorf("%s has no ratio: %w", cells[0], err)
		}
		colour, end := "#2a6fb0", labelWidth+int(ratio*unitWidth)
		if ratio < 1 {
			colour = "#c8702a"
		}
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y+14, html.EscapeString(strings.ReplaceAll(cells[0], "`", "")))
		fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%d" height="16" fill="%s"/>`, labelWidth, y+2, end-labelWidth, colour)
		fmt.Fprintf(&bars, `<text x="%d" y="%d">%s</text>`+"\n", max(end, labelWidth+unitWidth)+6, y+14, label)
		y, width = y+rowHeight, max(width, end+60)
	}
	if y == top {
		return errors.New("the page has no table of rates")
	}
	_, err = fmt.Fprintf(out, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%s<path d="M%d %dV%d" stroke="black" stroke-dasharray="3 3"/><text x="%[4]d" y="16" text-anchor="middle">the better of Redis and Valkey</text>
</svg>
`, width, y+8, &bars, labelWidth+unitWidth, top-6, y)
	return err
}
