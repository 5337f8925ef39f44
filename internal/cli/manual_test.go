package cli_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	ourCommand = regexp.MustCompile(`^(?:\$ )?((?:.* \| )?(?:sanmon|go run \./cmd/sanmon) .*|cd \S+)$`)
	// needsCluster finds what the end-to-end tests run in other words. Here only its flags are checked.
	needsCluster = regexp.MustCompile(`sanmon (?:serve|install|uninstall|doctor|migrate|.*(?:--cluster|--registry|\.sanmon/))[^|#>]*`)
	statedCode   = regexp.MustCompile(`#.*exits (\d)`)
	figures      = regexp.MustCompile(`[\d,]+ requests.*`)
)

// manual returns the text of each page by its path in the checkout.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		files, _ := filepath.Glob(filepath.Join(corpustest.Root(), pattern)) // The pattern is valid.
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			pages[filepath.Join(filepath.Dir(pattern), filepath.Base(file))] = string(text)
		}
	}
	if len(pages) == 0 {
		t.Fatal("there is no manual")
	}
	return pages
}

// shownCommand is a line of the manual, and the output below it.
type shownCommand struct {
	line   string
	output []string
}

func commandsIn(block string) (commands []shownCommand) {
	prompted := false
	for line := range strings.Lines(strings.ReplaceAll(block, "\\\n", "")) {
		line = strings.TrimSpace(line)
		if found := ourCommand.FindStringSubmatch(line); found != nil && (!prompted || line[0] == '$') {
			prompted = line[0] == '$'
			commands = append(commands, shownCommand{line: strings.Replace(found[1], "go run ./cmd/sanmon", "sanmon", 1)})
		} else if prompted && line != "" && !strings.Contains(line, "...") && !strings.Contains(line, "…") {
			last := &commands[len(commands)-1]
			last.output = append(last.output, line)
		}
	}
	return commands
}

// TestManualCommands runs each page's commands in order, in a copy of the checkout's examples.
func TestManualCommands(t *testing.T) {
	t.Parallel()
	for name, text := range manual(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			for _, folder := range []string{"examples", "charts"} {
				if err := os.CopyFS(filepath.Join(root, folder), os.DirFS(filepath.Join(corpustest.Root(), folder))); err != nil {
					t.Fatal(err)
				}
			}
			for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
				if cmp.Or(block[1], "sh") != "sh" {
					continue
				}
				folder := root
				for _, shown := range commandsIn(block[2]) {
					if into, moves := strings.CutPrefix(shown.line, "cd "); moves {
						folder = filepath.Join(folder, into)
					} else {
						shown.run(t, folder)
					}
				}
			}
		})
	}
}

func (c shownCommand) run(t *testing.T, folder string) {
	line, want := c.line, 0
	if stated := statedCode.FindStringSubmatch(line); stated != nil {
		want, _ = strconv.Atoi(stated[1]) // It is a digit.
	}
	if live := needsCluster.FindString(line); live != "" {
		line, want, c.output = live+" --help", 0, nil
	}
	if rest, charted := strings.CutPrefix(line, "helm "); charted {
		line = strconv.Quote(controlplane.Helm(t)) + " " + rest
	}
	shell := exec.Command("sh", "-c", line)
	shell.Dir = folder
	output, err := shell.CombinedOutput()
	// Where the output is shown, it says how the command ended.
	if code := exitCode(err); code != want && c.output == nil {
		t.Errorf("%s\nexits with %d, not %d:\n%s", c.line, code, want, output)
	}
	fold := func(text string) string { return strings.Join(strings.Fields(figures.ReplaceAllString(text, "")), " ") }
	for _, shown := range c.output {
		if !strings.Contains(fold(string(output)), fold(shown)) {
			t.Errorf("%s\ndoes not print %q:\n%s", c.line, shown, output)
		}
	}
}

func TestManualLinks(t *testing.T) {
	pages, link := manual(t), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for name, text := range pages {
		for _, found := range link.FindAllStringSubmatch(shellBlock.ReplaceAllString(text, ""), -1) {
			target := filepath.Join(filepath.Dir(name), cmp.Or(found[1], filepath.Base(name)))
			_, err := os.Stat(filepath.Join(corpustest.Root(), target))
			anchored := found[2] == ""
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				anchored = anchored || found[2] == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			}
			if err != nil || !anchored {
				t.Errorf("%s links to %s#%s, which is not there", name, target, found[2])
			}
		}
	}
}
