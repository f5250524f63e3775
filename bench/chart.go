package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// The chart has no background, and its colours stand out from white and black alike.
const (
	inkColour  = "#737b85"
	ourColour  = "#e5484d"
	peerColour = "#8b949e"

	chartTop    = 64
	labelWidth  = 100
	barWidth    = 235
	panelWidth  = 370
	rowHeight   = 17
	titleHeight = 34
)

// chart draws some of the workloads as SVG: a group of bars for each,
// a column for each link, and a bar for each library at its fastest setting.
func chart(comparisons []comparison) []byte {
	var titles, columns, libraries []string
	place := func(list *[]string, s string) int {
		if !slices.Contains(*list, s) {
			*list = append(*list, s)
		}
		return slices.Index(*list, s)
	}
	comparisons = slices.DeleteFunc(slices.Clone(comparisons), func(h comparison) bool {
		return !slices.Contains(charted, h.workload.id) || h.best(ours) == nil
	})
	for _, h := range comparisons {
		for _, e := range h.entries {
			if e.role == ourBuild || e.role == peer {
				place(&libraries, e.library)
			}
		}
	}
	groupHeight := titleHeight + len(libraries)*rowHeight

	var body bytes.Buffer
	text := func(x, y int, attributes, s string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, html.EscapeString(s))
	}
	const bold = ` font-weight="600"`
	for _, h := range comparisons {
		x, y := labelWidth+place(&columns, h.link.title)*panelWidth, chartTop+place(&titles, h.workload.title)*groupHeight
		most := max(1, h.fastest(func(e *entry) bool { return slices.Contains(libraries, e.library) }).rate())
		for i, library := range libraries {
			e := h.best(library)
			rate, top := e.rate(), y+titleHeight-8+i*rowHeight
			colour, label, style := peerColour, count(rate), ""
			if rival := h.bestPeer(); e.role == ourBuild && rival != nil {
				colour, style = ourColour, bold+` fill="`+ourColour+`"`
				label += fmt.Sprintf(" (%.2f×)", ratioOf(e, rival, cycleRate).median)
			}
			width := max(1, int(barWidth*rate/most))
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n", x, top, width, rowHeight-4, colour)
			text(x+width+6, top+11, style, label)
		}
	}
	const heading = "Lock-and-unlock cycles per second"
	text(8, 20, bold+` font-size="16"`, heading)
	text(8, 38, "", "Each library at its fastest setting. Each group has its own scale. In brackets: the ratio to the best peer.")
	for i, column := range columns {
		text(labelWidth+i*panelWidth, chartTop-2, bold+` font-size="14"`, column)
	}
	for i, title := range titles {
		y := chartTop + i*groupHeight
		text(8, y+19, bold+` font-size="13"`, title)
		for row, library := range libraries {
			text(labelWidth-8, y+titleHeight+3+row*rowHeight, ` text-anchor="end"`, library)
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12" fill="%[3]s">`+"\n<title>%[4]s</title>\n%[5]s</svg>\n",
		labelWidth+len(links)*panelWidth, chartTop+len(titles)*groupHeight, inkColour, heading, body.Bytes())
}
