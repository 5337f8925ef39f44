package expr

import "strings"

// block is text that is written on one line if it fits, and else broken at its joints.
type block struct {
	flat string
	// broken writes the block on several lines. It is nil if the block has no joints.
	broken func(out *strings.Builder, indent int)
}

func (b block) write(out *strings.Builder, indent int) { b.writeBefore(out, indent, 0) }

// writeBefore leaves room for so many more characters on the line.
func (b block) writeBefore(out *strings.Builder, indent, room int) {
	written := out.String()
	column := len(written) - strings.LastIndexByte(written, '\n') - 1
	// Breaking something short would gain nothing.
	if b.broken == nil || column+len(b.flat)+room <= width || len(b.flat) < width/4 {
		out.WriteString(b.flat)
	} else {
		b.broken(out, indent)
	}
}

func newline(out *strings.Builder, indent int) { out.WriteString("\n" + strings.Repeat("  ", indent)) }

func text(flat string) block { return block{flat: flat} }

func flatly(parts []block, separator string) string {
	flats := make([]string, len(parts))
	for i, part := range parts {
		flats[i] = part.flat
	}
	return strings.Join(flats, separator)
}

// row puts parts side by side. Each breaks only if it does not fit itself.
func row(parts ...block) block {
	return block{flatly(parts, ""), func(out *strings.Builder, indent int) {
		for _, part := range parts {
			part.write(out, indent)
		}
	}}
}

// joined breaks after each operator.
func joined(operator string, parts []block) block {
	return block{flatly(parts, operator+" "), func(out *strings.Builder, indent int) {
		for i, part := range parts {
			if i > 0 {
				out.WriteString(operator)
				newline(out, indent)
			}
			part.writeBefore(out, indent, len(operator))
		}
	}}
}

// hanging breaks after its head, and keeps the tail on the last line.
func hanging(head string, parts []block, tail string) block {
	return block{head + " " + flatly(parts, ", ") + tail, func(out *strings.Builder, indent int) {
		writeMembers(out, indent, head, parts)
		out.WriteString(tail)
	}}
}

// enclosed gives each part, and the closing bracket, a line of its own.
func enclosed(opening string, parts []block, closing string) block {
	return block{opening + flatly(parts, ", ") + closing, func(out *strings.Builder, indent int) {
		writeMembers(out, indent, opening, parts)
		newline(out, indent)
		out.WriteString(closing)
	}}
}

func writeMembers(out *strings.Builder, indent int, head string, parts []block) {
	out.WriteString(head)
	for i, part := range parts {
		if i > 0 {
			out.WriteString(",")
		}
		newline(out, indent+1)
		part.write(out, indent+1)
	}
}
