package kyverno_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/cli/kyverno"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kyverno": func() {
		cmd := kyverno.NewCommand()
		cmd.SilenceErrors = true
		code, cause := exit.Split(cmd.Execute(), 1)
		if cause != nil {
			fmt.Fprintln(os.Stderr, cause)
		}
		os.Exit(code)
	}})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: map[string]func(*testscript.TestScript, bool, []string){
		// status CODE ARGS... runs kyverno and wants exactly that exit code.
		"status": func(ts *testscript.TestScript, _ bool, args []string) {
			err := ts.Exec("kyverno", args[1:]...)
			if failure, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(failure.ExitCode()) != args[0] {
				ts.Fatalf("ended with %v, want exit code %s", err, args[0])
			}
		},
	}})
}
