package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"sanmon.dev/sanmon/internal/cli"
	"sanmon.dev/sanmon/internal/corpustest"
)

// lazyCollector is for every program that the tests start. It halves what the start of a sanmon costs, and saves kube-apiserver much of its CPU.
const lazyCollector = "400"

// TestMain puts the program on PATH under each of its names.
func TestMain(m *testing.M) {
	_ = os.Setenv("GOGC", lazyCollector) // The name is valid.
	main := func() { os.Exit(cli.Main(os.Args)) }
	testscript.Main(m, map[string]func(){"sanmon": main, "gator": main, "kubectl-kyverno": main})
}

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GOGC", lazyCollector)
			env.Setenv("EXAMPLES", filepath.Join(corpustest.Root(), "examples"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is the script command "exits CODE PROGRAM ARGS...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if code := strconv.Itoa(exitCode(ts.Exec(args[1], args[2:]...))); code != args[0] {
		ts.Fatalf("exit code %s, want %s", code, args[0])
	}
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}
