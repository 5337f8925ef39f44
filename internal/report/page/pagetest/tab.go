package pagetest

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Tab shows a page as its reader would see it.
type Tab struct {
	t       *testing.T
	browser *browser
}

// Open starts a browser on a page. It skips the test if there is no browser.
func Open(t *testing.T, html []byte) *Tab {
	t.Helper()
	tab := &Tab{t: t, browser: startBrowser(t)}
	var target struct{ TargetID, SessionID string }
	tab.call("Target.createTarget", map[string]any{"url": "about:blank"}, &target)
	tab.call("Target.attachToTarget", map[string]any{"targetId": target.TargetID, "flatten": true}, &target)
	tab.browser.session = target.SessionID
	tab.call("Runtime.enable", nil, nil)
	tab.call("Log.enable", nil, nil)
	tab.Load(html)
	return tab
}

// Load shows another page. Like every step, it fails the test if the script throws or the browser refuses something.
func (tab *Tab) Load(html []byte) {
	tab.t.Helper()
	file := filepath.Join(tab.t.TempDir(), "page.html")
	if err := os.WriteFile(file, html, 0o600); err != nil {
		tab.t.Fatal(err)
	}
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(file)}
	tab.call("Page.navigate", map[string]any{"url": address.String()}, nil)
	for !evaluate[bool](tab, `address => location.href === address && document.readyState === "complete"`, address.String()) {
		time.Sleep(20 * time.Millisecond)
	}
	if found := tab.Texts("#unscripted, img, iframe, svg, a, body > :not(header, main, script), :is(header, main) script"); len(found) > 0 {
		tab.t.Fatalf("the script did not finish, or text became markup: %q", found)
	}
}

// Choose sets the filter "policy", "namespace", "decision" or "search". An empty value clears it.
func (tab *Tab) Choose(filter, value string) {
	tab.t.Helper()
	if !evaluate[bool](tab, `(id, value) => {
		const control = document.getElementById(id);
		control.value = value;
		control.dispatchEvent(new Event("input", {bubbles: true}));
		return control.value === value;
	}`, filter, value) {
		tab.t.Fatalf("the %s filter does not offer %q", filter, value)
	}
}

// Click clicks the first element that the CSS selector finds.
func (tab *Tab) Click(selector string) {
	tab.t.Helper()
	evaluate[bool](tab, `selector => document.querySelector(selector).click() ?? true`, selector)
}

// Rows returns the text of each row that is shown.
func (tab *Tab) Rows() []string {
	tab.t.Helper()
	return tab.Texts("tbody")
}

// Texts returns the text of each element that the CSS selector finds and that is not hidden, with white space folded.
func (tab *Tab) Texts(selector string) []string {
	tab.t.Helper()
	return evaluate[[]string](tab, `selector => [...document.querySelectorAll(selector)]
		.filter(node => !node.closest("[hidden]")).map(node => node.innerText.replace(/\s+/g, " ").trim())`, selector)
}

// evaluate calls a JavaScript function in the page.
func evaluate[T any](tab *Tab, function string, args ...string) T {
	tab.t.Helper()
	encoded, _ := json.Marshal(args) // Strings always encode.
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	tab.call("Runtime.evaluate", map[string]any{"expression": fmt.Sprintf("(%s)(...%s)", function, encoded), "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		tab.t.Fatalf("%s", reply.ExceptionDetails)
	}
	return reply.Result.Value
}

func (tab *Tab) call(method string, params map[string]any, result any) {
	tab.t.Helper()
	if err := tab.browser.call(method, params, result); err != nil || len(tab.browser.complaints) > 0 {
		tab.t.Fatalf("the browser: %v %s", err, tab.browser.complaints)
	}
}
