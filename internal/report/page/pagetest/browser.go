// Package pagetest opens pages in a real browser.
package pagetest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

// patience is generous, for a busy machine.
const patience = 3 * time.Minute

// browser speaks the DevTools protocol to a headless Chromium over two pipes: JSON messages that each end in a NUL.
type browser struct {
	requests *os.File
	replies  *bufio.Reader
	lastID   int
	session  string
	// complaints are the page's uncaught exceptions and what the browser logged, such as a breach of its security policy.
	complaints []string
}

func findBrowser(t *testing.T) string {
	if testing.Short() {
		t.Skip("-short leaves out the tests that need a browser")
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("chromium is not on PATH")
	return ""
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	program := findBrowser(t)
	theirRequests, requests, requestsErr := os.Pipe()
	replies, theirReplies, repliesErr := os.Pipe()
	// The browser's own children may write here after it has gone, which t.TempDir would take for a failure.
	profile, profileErr := os.MkdirTemp("", "sanmon-browser") //nolint:usetesting // See above.
	if err := errors.Join(requestsErr, repliesErr, profileErr); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + profile, "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.ExtraFiles = []*os.File{theirRequests, theirReplies}
	err := errors.Join(cmd.Start(), theirRequests.Close(), theirReplies.Close(), replies.SetReadDeadline(time.Now().Add(patience)))
	t.Cleanup(func() {
		// The browser ends when its pipe does.
		_ = errors.Join(requests.Close(), cmd.Wait(), replies.Close(), os.RemoveAll(profile))
		cancel()
	})
	if err != nil {
		t.Fatal(err)
	}
	return &browser{requests: requests, replies: bufio.NewReader(replies)}
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

// call sends one command, and decodes its result into result unless that is nil.
func (b *browser) call(method string, params map[string]any, result any) error {
	b.lastID++
	request, err := json.Marshal(struct {
		ID      int            `json:"id"`
		Session string         `json:"sessionId,omitempty"`
		Method  string         `json:"method"`
		Params  map[string]any `json:"params,omitempty"`
	}{b.lastID, b.session, method, params})
	if err != nil {
		return err
	}
	if _, err := b.requests.Write(append(request, 0)); err != nil {
		return err
	}
	for {
		reply, err := b.next()
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", method, err)
		case reply.ID != b.lastID:
		case reply.Error != nil:
			return fmt.Errorf("%s: %s", method, reply.Error)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(reply.Result, result)
		}
	}
}

func (b *browser) next() (m message, err error) {
	text, err := b.replies.ReadBytes(0)
	if err == nil {
		err = json.Unmarshal(text[:len(text)-1], &m)
	}
	if m.Method == "Runtime.exceptionThrown" || m.Method == "Log.entryAdded" {
		b.complaints = append(b.complaints, string(m.Params))
	}
	return m, err
}
