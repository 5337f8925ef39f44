package jmespath

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func TestFunctionsAnswerAsKyvernoDoes(t *testing.T) {
	recorded, err := os.ReadFile("testdata/functions.tsv")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(recorded)) {
		if expression, want, ok := strings.Cut(strings.TrimSpace(line), "\t"); ok {
			if got := outcome(compile(t, expression).Eval(nil, doc.Object{})); got != want {
				t.Errorf("%s\n got %s\nwant %s", expression, got, want)
			}
		}
	}
	for _, f := range Functions() {
		if !strings.Contains(string(recorded), f.Name+"(") && !strings.HasPrefix(f.Name, "time_now") {
			t.Errorf("%s has no recorded answer", f.Name)
		}
	}
	if len(Functions()) != 51 {
		t.Errorf("there are %d functions", len(Functions()))
	}
}

func TestAHugeExponentIsNoOperand(t *testing.T) {
	for expression, want := range map[string]string{
		"add('1e999999999', '1')":    "error: JMESPath function 'add': invalid operand",
		"sum(['1', '1E-999999999'])": "error: JMESPath function 'sum': invalid operand",
		"add('1e3', '1e3')":          `"2e3"`,
		"add('1E', '1E')":            `"2E"`,
	} {
		if got := outcome(compile(t, expression).Eval(nil, doc.Object{})); got != want {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

type hosts map[string]string

func (h hosts) LookupHost(_ context.Context, host string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(h[host])}, nil
}

func TestTheCallerSuppliesClockAndResolver(t *testing.T) {
	env := &Env{
		Now:      func() time.Time { return time.Date(2030, 1, 2, 3, 0, 0, 0, time.FixedZone("", 3600)) },
		Resolver: hosts{"in": "10.0.0.1", "out": "192.0.2.1"},
	}
	program := compile(t, "[time_now(), time_now_utc(), time_since('', '2030-01-02T00:00:00Z', ''), is_external_url('http://in'), is_external_url('http://out')]")
	if got, want := outcome(program.Eval(env, doc.Object{})), `["2030-01-02T03:00:00+01:00","2030-01-02T02:00:00Z","2h0m0s",false,true]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := program.Eval(nil, doc.Object{}); !errors.Is(err, policy.ErrUnavailable) {
		t.Errorf("without a resolver: %v", err)
	}
}

func TestArithmeticLeavesIntegersOnlyWhenTheyOverflow(t *testing.T) {
	for expression, want := range map[string]string{
		"add(`9223372036854775807`, `1`)":       "9223372036854776000",
		"subtract(`-9223372036854775807`, `5`)": "-9223372036854776000",
		"multiply(`3037000499`, `2037000499`)":  "6186371531926249001",
		"multiply(`4294967296`, `4294967296`)":  "18446744073709552000",
		"divide(`9007199254740993`, `1`)":       "9007199254740993",
		"to_number('9007199254740993')":         "9007199254740993",
	} {
		if got := outcome(compile(t, expression).Eval(nil, nil)); got != want {
			t.Errorf("%s = %s, want %s", expression, got, want)
		}
	}
}

func TestWhatIsNoVersionCannotBeCompared(t *testing.T) {
	for _, text := range []string{"latest", "v1.2.3", "1.2", ""} {
		if got, err := compile(t, "semver_compare(@, '<9.0.0')").Eval(nil, text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestX509Decode(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(7), Subject: pkix.Name{CommonName: "shop"}, NotAfter: time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		t.Fatal(err)
	}
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	got := outcome(compile(t, "x509_decode(@).[Subject.CommonName, SerialNumber, NotAfter, PublicKey.E, PublicKey.N]").Eval(nil, text))
	if want := `["shop",7,"2031-01-01T00:00:00Z",65537,"` + key.N.String() + `"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
