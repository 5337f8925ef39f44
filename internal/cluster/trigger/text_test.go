package trigger

import "testing"

func TestReadsRequest(t *testing.T) {
	for text, want := range map[string]bool{
		"{{ request.object.metadata.name }}-{{request.namespace}}": false,
		"{{ request.object.spec.serviceAccountName }}":             false,
		"object.spec.resources.requests.cpu + request.name":        false,
		"spec:\n  serviceAccountName: web\n":                       false,
		"Ask for it in a pull request. Thanks.":                    false,
		"{{request.userInfo.username}}":                            true,
		`{{ request."userInfo".username }}`:                        true,
		"{{ request.operation || 'BACKGROUND' }}":                  true,
		"{{ serviceAccountName }}":                                 true,
		"serviceAccountNamespace":                                  true,
		"{{ request | to_string(@) }}":                             true,
		"{{ request.{who: userInfo} }}":                            true,
		"{{request}}":                                              true,
		"request":                                                  true,
		"true&&request\n  .?userInfo.hasValue()":                   true,
		`request["operation"] == "CREATE"`:                         true,
		"cel.bind(r, request, r.operation)":                        true,
		"\noldObject == null":                                      true,
	} {
		if got := readsRequest(text); got != want {
			t.Errorf("readsRequest(%q) = %v, want %v", text, got, want)
		}
	}
}
