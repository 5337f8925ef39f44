package webhook_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"sanmon.dev/sanmon/internal/webhook"
)

func TestOverloadIsRefusedWithoutWaiting(t *testing.T) {
	entered, release := make(chan struct{}, 3), make(chan struct{})
	var reasons []string
	door := &webhook.Door{MaxInFlight: 2, Refused: func(reason string) { reasons = append(reasons, reason) }}
	door.Next = http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) {
		if call.Method == http.MethodPost {
			entered <- struct{}{}
			<-release
		}
	})
	call := func(method string) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		door.ServeHTTP(answer, httptest.NewRequest(method, "/", nil))
		return answer
	}
	var underWay sync.WaitGroup
	for range 2 {
		underWay.Go(func() { call(http.MethodPost) })
		<-entered
	}
	excess, health := call(http.MethodPost).Code, call(http.MethodGet).Code
	close(release)
	underWay.Wait()
	if excess != http.StatusServiceUnavailable || health != http.StatusOK || !slices.Equal(reasons, []string{"overload"}) {
		t.Errorf("the excess got %d and a health check %d, for the reasons %v", excess, health, reasons)
	}

	door.Drain()
	if later := call(http.MethodPost); later.Code != http.StatusOK || later.Header().Get("Connection") != "close" {
		t.Errorf("a call during the drain got %d with %v", later.Code, later.Header())
	}
}
