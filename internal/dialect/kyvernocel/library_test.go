package kyvernocel_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

// evaluate returns the outcome of a validation, which finds text as variables.text.
func evaluate(t *testing.T, kind, expression, text string, request *policy.Request) policy.Outcome {
	t.Helper()
	spec := fmt.Sprintf(`%s variables: [{name: text, expression: %q}], validations: [{expression: %q}]`, onAll, strconv.Quote(text), expression)
	ctx := kyvernocel.WithImageData(t.Context(), map[string]doc.Object{"till:4": {"digest": "sha256:0"}})
	return engine.New(compile(t, corpustest.Parse(t, document(kind, spec)))).Run(ctx, request).Results[0].Outcome
}

func wantTrue(t *testing.T, request *policy.Request, text string, expressions ...string) {
	t.Helper()
	for _, expression := range expressions {
		if outcome := evaluate(t, "ValidatingPolicy", expression, text, request); outcome.Decision != policy.Allow {
			t.Errorf("%s: %s", expression, outcome.Message)
		}
	}
}

func TestFunctions(t *testing.T) {
	wantTrue(t, creation(t, pod), "sha256:"+strings.Repeat("a", 64),
		`md5('a') == '0cc175b9c0f1b6a831c399e269772661' && hash.sha1('a').startsWith('86f7e437') && hash.sha256('a').startsWith('ca978112')`,
		`json.marshal(object.spec) == '{"containers":[{"image":"till:4","name":"main"}]}' && json.marshal(9007199254740993) == '9007199254740993'`,
		`type(json.unmarshal('{"a": 1}').a) == double && yaml.parse('a: [1, yes]').a == [dyn(1.0), dyn(true)]`,
		`gzip.decompress(gzip.compress('text')) == 'text'`,
		`math.round(1.25, 1) == 1.3 && math.round(1250.0, -2) == 1300.0 && math.round(1.5) == 2.0`,
		`random().matches('^[0-9a-z]{8}$') && random.random('a[0-9]{2}').matches('^a[0-9]{2}$') && random('') == ''`,
		`transform.listObjToMap([{'k': 'a'}, {'k': 'b'}], [{'v': 1}, {'w': 2}], 'k', 'v') == {'a': dyn(1), 'b': dyn(null)}`,
		`user.parseServiceAccount('system:serviceaccount:a:b').Namespace == 'a' && parseServiceAccount('system:serviceaccount:a:b').Name == 'b'`,
		`!has(parseServiceAccount('system:serviceaccount:a').Name) && parseServiceAccount('ann:x').Namespace == ''`,
		`time.toCron(time.now()) == '6 5 4 3 1' && time.truncate(time.now(), duration('1h')) == timestamp('2030-03-04T05:00:00Z')`,
		`cel.bind(i, image('nginx'), [i.registry(), i.repository(), i.tag(), i.digest()] == ['index.docker.io', 'library/nginx', 'latest', ''] && !i.containsDigest())`,
		`cel.bind(i, parseImageReference('a.io/bb:1@' + variables.text), i.containsDigest() && i.tag() == '' && i.identifier() == variables.text)`,
		`isImage('nginx') && !isImage('A B') && image('nginx') == image('nginx') && image('nginx') != image('redis')`,
		`image.GetMetadata('till:4').digest == 'sha256:0'`,
		`resource.Get('v1', 'configmaps', 'shop', 'a').data.k == 'one' && dyn(resource.get('v1', 'configmaps', 'shop', 'gone')) == null`,
		`size(resource.List('v1', 'configmaps', '').items) == 3 && size(resource.list('v1', 'configmaps', 'shop', {'shared': 'yes'}).items) == 1`,
		`resource.Get(resource.ToGVR('v1', 'Namespace'), '', 'shop').kind == 'Namespace'`,
		`resource.List('v1', 'limitranges', 'shop').items == [] && resource.List('example.com/v1', 'things', '').items == []`,
	)
	own := `size(resource.List('v1', 'configmaps').items) == 2 && dyn(resource.Get('v1', 'configmaps', 'c')) == null &&
		dyn(resource.Get('v1', 'namespaces', 'shop')) == null`
	if outcome := evaluate(t, "NamespacedValidatingPolicy", own, "", creation(t, pod)); outcome.Decision != policy.Allow {
		t.Errorf("a namespaced policy sees beyond its namespace: %s", outcome.Message)
	}
}

func TestFunctionErrors(t *testing.T) {
	for _, c := range []struct {
		expression, message string
		reason              policy.Reason
	}{
		{`image.getMetadata('other')`, `needs --registry`, policy.DependencyUnavailable},
		{`globalContext.Get('entry')`, `GlobalContextEntry "entry" was not supplied`, policy.DependencyUnavailable},
		{`resource.Post('v1', 'configmaps', 'shop', {'a': 'b'})`, `POST /api/v1/namespaces/shop/configmaps needs a cluster`, policy.DependencyUnavailable},
		{`resource.Get('v1', 'configmaps', 'shop', '../b')`, `invalid name "../b"`, policy.ExpressionError},
		{`resource.Get('v1', 'configmaps', 'shop', '')`, `name is required`, policy.ExpressionError},
		{`image('A B')`, `could not parse reference`, policy.ExpressionError},
		{`json.unmarshal('{')`, `unexpected end`, policy.ExpressionError},
		{`listObjToMap([1], [], 'k', 'v')`, `equal length`, policy.ExpressionError},
		{`x509.decode('text')`, `failed to decode PEM block`, policy.ExpressionError},
		{`http.Client('text')`, `failed to parse PEM CA bundle`, policy.ExpressionError},
	} {
		outcome := evaluate(t, "ValidatingPolicy", "dyn("+c.expression+") == 1", "", creation(t, pod))
		if outcome.Reason != c.reason || !strings.Contains(outcome.Message, c.message) {
			t.Errorf("%s: %s, %s; want %s, %s", c.expression, outcome.Reason, outcome.Message, c.reason, c.message)
		}
	}
}

func TestHTTP(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/list" {
			http.Error(w, "[1]", http.StatusTeapot)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]string{"method": r.Method, "token": r.Header.Get("Token"), "sent": string(body)})
	}))
	defer server.Close()
	bundle := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	calling := strings.NewReplacer("client", "http.Client(variables.text)", "URL", server.URL).Replace

	request := creation(t, pod)
	if outcome := evaluate(t, "ValidatingPolicy", calling(`client.Get('URL').method == 'GET'`), bundle, request); outcome.Reason != policy.DependencyUnavailable {
		t.Errorf("a host that was not allowed: %+v", outcome)
	}
	request.World.Network = outbound.New([]string{server.Listener.Addr().String()})
	wantTrue(t, request, bundle,
		calling(`cel.bind(r, client.Get('URL', {'Token': 't'}), r.method == 'GET' && r.token == 't' && r.statusCode == 200)`),
		calling(`client.post('URL', {'a': [1]}).sent == '{"a":[1]}'`),
		calling(`cel.bind(r, client.get('URL/list'), r.body == [1.0] && r.statusCode == 418)`),
	)
}

func TestX509(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	subject := pkix.Name{CommonName: "till"}
	fields := &x509.Certificate{SerialNumber: big.NewInt(7), Subject: subject, NotAfter: time.Date(2031, 1, 2, 0, 0, 0, 0, time.UTC), DNSNames: []string{"till.example"}}
	certificate, err := x509.CreateCertificate(rand.Reader, fields, fields, &key.PublicKey, key)
	if err != nil {
		t.Fatal(err)
	}
	signingRequest, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, key)
	if err != nil {
		t.Fatal(err)
	}
	wantTrue(t, creation(t, pod), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		`cel.bind(c, x509.decode(variables.text), c.Issuer.CommonName == 'till' && !has(c.Subject) && c.SerialNumber == 7.0 &&
			c.NotAfter == '2031-01-02T00:00:00Z' && c.DNSNames == ['till.example'] && c.PublicKey.N == '`+key.N.String()+`')`)
	wantTrue(t, creation(t, pod), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: signingRequest})),
		`x509.decode(variables.text).Subject.CommonName == 'till'`)
}
