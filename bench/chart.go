package main

import (
	"fmt"
	"html"
	"os"
	"strings"
)

// bar is one line of the chart.
type bar struct {
	label  string
	micros float64
	colour string
}

// writeChart draws CPU per request on a linear scale.
func writeChart(file string, bars []bar) error {
	const left, width, row, top = 250, 420, 24, 40
	longest := 0.0
	for _, b := range bars {
		longest = max(longest, b.micros)
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="10" y="24" font-weight="bold">CPU per admission request over HTTPS (shorter is better)</text>
`, left+width+90, top+row*len(bars)+10)
	for i, b := range bars {
		y, length := top+row*i, max(1, width*b.micros/longest)
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/><text x="%.1f" y="%d">%s µs</text>
`, left-8, y+13, html.EscapeString(b.label), left, y, length, b.colour, left+length+6, y+13, figure(b.micros))
	}
	svg.WriteString("</svg>\n")
	return os.WriteFile(file, []byte(svg.String()), 0o666)
}
