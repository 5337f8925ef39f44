package expr

import (
	"regexp"
	"strings"
	"sync"

	"sanmon.dev/sanmon/internal/lazyregexp"
)

// hole stands in verbatim text for one of the node's Args.
const hole = "\x00"

// token matches a comment, a string, or a name with the fields that are selected from it.
var token = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`//[^\n]*` +
		`|[bB]?[rR](?:"""(?s:.*?)"""|'''(?s:.*?)'''|"[^"]*"|'[^']*')` +
		`|"""(?s:\\.|.)*?"""|'''(?s:\\.|.)*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'` +
		`|(?:\.\??\s*)?\w+(?:\.[A-Za-z_]\w*)*`)
})

var trailingSpace = lazyregexp.New(`[ \t]+\n`)

// Verbatim is CEL that somebody wrote. It keeps its layout and comments, but where it
// reads a global (object.spec, params, variables.name) there is a node for [Rewrite] to see.
func Verbatim(source string) *Expr {
	source = strings.TrimSpace(source)
	// YAML cannot print a line that ends in a space as a block. Only a string in triple quotes can mean one.
	if !strings.Contains(source, `"""`) && !strings.Contains(source, "'''") {
		source = trailingSpace().ReplaceAllString(source, "\n")
	}
	e := &Expr{Op: OpVerbatim}
	var kept strings.Builder
	done := 0
	for _, span := range token().FindAllStringIndex(source, -1) {
		path := strings.Split(source[span[0]:span[1]], ".")
		var global *Expr
		switch path[0] {
		case "params":
			global = Params(nil)
		case "object", "oldObject", "namespaceObject", "request", "variables", "authorizer", "exceptions":
			global = Ident(path[0])
		default:
			continue
		}
		// A method's name is no field, and has() needs to see its last one.
		before, after := strings.TrimSpace(source[:span[0]]), strings.TrimSpace(source[span[1]:])
		isVariable := path[0] == "variables" && len(path) == 2
		if len(path) > 1 && !isVariable && (strings.HasPrefix(after, "(") || strings.HasSuffix(before, "has(") && strings.HasPrefix(after, ")")) {
			path = path[:len(path)-1]
		}
		for _, name := range path[1:] {
			global = &Expr{Op: OpSelect, Name: name, Args: []*Expr{global}}
		}
		kept.WriteString(source[done:span[0]] + hole)
		done, e.Args = span[0]+len(strings.Join(path, ".")), append(e.Args, global)
	}
	if e.Name = kept.String() + source[done:]; e.Name == hole {
		return e.Args[0]
	}
	return e
}

func verbatim(e *Expr) block {
	var out strings.Builder
	for i, part := range strings.Split(e.Name, hole) {
		if i > 0 {
			out.WriteString(operand(e.Args[i-1], primary).flat)
		}
		out.WriteString(part)
	}
	// What follows must not become part of a comment.
	if tokens := token().FindAllString(e.Name, -1); len(tokens) > 0 && strings.HasPrefix(tokens[len(tokens)-1], "//") {
		out.WriteByte('\n')
	}
	return text(out.String())
}
