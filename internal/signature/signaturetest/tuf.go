package signaturetest

import (
	"crypto"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"
)

// ServeTUF publishes the trusted root in a TUF repository on loopback. It returns its address and its root.json.
func (a *Authority) ServeTUF() (mirror string, rootJSON []byte) {
	tb, expires, trusted := a.Root.tb, time.Now().Add(time.Hour), []byte(a.TrustedRoot())
	key := NewKey(tb).private
	signer := value(signature.LoadSigner(key, crypto.SHA256))(tb)
	top, targets := metadata.Root(expires), metadata.Targets(expires)
	for _, role := range []string{metadata.ROOT, metadata.TARGETS, metadata.SNAPSHOT, metadata.TIMESTAMP} {
		must(tb, top.Signed.AddKey(value(metadata.KeyFromPublicKey(key.Public()))(tb), role))
	}
	target := value(metadata.TargetFile().FromBytes("trusted_root.json", trusted, "sha256"))(tb)
	targets.Signed.Targets["trusted_root.json"] = target
	files := map[string][]byte{"/targets/" + hex.EncodeToString(target.Hashes["sha256"]) + ".trusted_root.json": trusted}
	for path, role := range map[string]interface {
		Sign(signature.Signer) (*metadata.Signature, error)
		ToBytes(pretty bool) ([]byte, error)
	}{"/1.root.json": top, "/1.targets.json": targets, "/1.snapshot.json": metadata.Snapshot(expires), "/timestamp.json": metadata.Timestamp(expires)} {
		value(role.Sign(signer))(tb)
		files[path] = value(role.ToBytes(false))(tb)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if file, ok := files[r.URL.Path]; ok {
			_, _ = w.Write(file) // The client reports a short file.
		} else {
			http.NotFound(w, r)
		}
	}))
	tb.Cleanup(server.Close)
	return server.URL, files["/1.root.json"]
}
