package library

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"sanmon.dev/sanmon/internal/doc"
	lang "sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

type httpClient struct {
	host     *Host
	caBundle string
}

func httpFunctions() []cel.EnvOption {
	self := hostType(HTTP)
	get := func(args ...ref.Val) ref.Val {
		reply, err := unwrap[httpClient](args[0]).send(policy.HTTPCall{Method: http.MethodGet, URL: text(args[1])}, args[2:])
		return explained("request failed", reply, err)
	}
	post := func(args ...ref.Val) ref.Val {
		reply, err := unwrap[httpClient](args[0]).post(text(args[1]), args[2], args[3:])
		return explained("request failed", reply, err)
	}
	return []cel.EnvOption{
		cel.Variable(HTTP, self),
		method("Get", overload{[]*cel.Type{self, cel.StringType}, cel.AnyType, get}),
		method("Get", overload{[]*cel.Type{self, cel.StringType, stringMapType()}, cel.AnyType, get}),
		method("Post", overload{[]*cel.Type{self, cel.StringType, cel.AnyType}, cel.AnyType, post}),
		method("Post", overload{[]*cel.Type{self, cel.StringType, cel.AnyType, stringMapType()}, cel.AnyType, post}),
		method("Client", overload{[]*cel.Type{self, cel.StringType}, self, func(args ...ref.Val) ref.Val {
			client := unwrap[httpClient](args[0])
			if bundle := text(args[1]); bundle != "" {
				if !x509.NewCertPool().AppendCertsFromPEM([]byte(bundle)) {
					return types.NewErr("request failed: failed to parse PEM CA bundle for APICall")
				}
				client.caBundle = bundle
			}
			return opaque[httpClient]{self, client}
		}}),
	}
}

func (c httpClient) post(url string, data ref.Val, headers []ref.Val) (doc.Object, error) {
	tree, err := lang.Document(data)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	return c.send(policy.HTTPCall{Method: http.MethodPost, URL: url, Body: body}, headers)
}

// send returns the reply's JSON object with statusCode added, or else {body, statusCode}.
// No status is an error. Numbers are doubles, as policies written for Kyverno expect.
func (c httpClient) send(call policy.HTTPCall, headers []ref.Val) (doc.Object, error) {
	call.CABundle, call.Header = c.caBundle, http.Header{}
	for _, argument := range headers {
		values, err := native[map[string]string](argument)
		if err != nil {
			return nil, fmt.Errorf("headers: %w", err)
		}
		for name, value := range values {
			call.Header.Add(name, value)
		}
	}
	reply, err := c.host.World.Network.Do(c.host.Context, call)
	if err != nil {
		return nil, err
	}
	var body any
	if json.NewDecoder(bytes.NewReader(reply.Body)).Decode(&body) != nil {
		body = nil
	}
	answer, isObject := body.(doc.Object)
	if !isObject {
		answer = doc.Object{"body": body}
	}
	answer["statusCode"] = int64(reply.Status)
	return answer, nil
}
