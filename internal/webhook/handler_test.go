package webhook_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/webhook"
)

func TestNoVerdictBeforePoliciesAreLoaded(t *testing.T) {
	handler := webhook.NewHandler(webhook.NewMetrics(nil))
	for _, route := range []string{"GET /readyz", "POST /validate", "POST /mutate"} {
		method, path, _ := strings.Cut(route, " ")
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(method, path, strings.NewReader("{}")))
		if answer.Code != http.StatusServiceUnavailable {
			t.Errorf("%s answered %d", route, answer.Code)
		}
	}
}
