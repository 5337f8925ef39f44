package reports

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
)

// Path is where the leader takes other replicas' results.
const Path = "/results/v1"

const maxParcel = 4 << 20

// Identity is what the replicas have in common.
type Identity interface {
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Sign(message string) (string, error)
}

// Courier carries results from one replica to the leader. Replicas share their
// certificate, so each knows the other by that, and by a token made from its key.
type Courier struct {
	identity Identity
	leader   func(context.Context) (string, error)
	client   *http.Client
	// address is the leader's, for as long as that answers.
	address atomic.Pointer[string]
}

// NewCourier takes a way to look up the leader's host and port.
func NewCourier(identity Identity, leader func(context.Context) (string, error)) *Courier {
	c := &Courier{identity: identity, leader: leader}
	// The certificate names the Service and not the Pod, so it is compared in place of being verified.
	security := &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, VerifyConnection: c.isReplica}
	c.client = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: security, MaxIdleConnsPerHost: Writers},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c
}

func (c *Courier) isReplica(connection tls.ConnectionState) error {
	own, err := c.identity.GetCertificate(nil)
	if err == nil && !bytes.Equal(own.Certificate[0], connection.PeerCertificates[0].Raw) {
		err = errors.New("it does not have this replica's certificate")
	}
	return err
}

func (c *Courier) token() (string, error) {
	signature, err := c.identity.Sign(Path)
	return "Bearer " + signature, err
}

func (c *Courier) send(ctx context.Context, encoded []byte) error {
	address := c.address.Load()
	if address == nil {
		found, err := c.leader(ctx)
		if err != nil {
			return fmt.Errorf("looking for the leader: %w", err)
		}
		address = &found
	}
	if err := c.post(ctx, *address, encoded); err != nil {
		c.address.Store(nil)
		return fmt.Errorf("sending to the leader at %s: %w", *address, err)
	}
	c.address.Store(address)
	return nil
}

func (c *Courier) post(ctx context.Context, address string, encoded []byte) error {
	token, tokenErr := c.token()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+Path, bytes.NewReader(encoded))
	if err := errors.Join(tokenErr, err); err != nil {
		return err
	}
	request.Header.Set("Authorization", token)
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		cause, _ := io.ReadAll(io.LimitReader(response.Body, maxMessage)) // The status alone will do.
		return fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(cause))
	}
	return nil
}

// ServeHTTP takes what another replica's [Courier] sends.
func (in *Inbox) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	if token, err := in.courier.token(); err != nil || !hmac.Equal([]byte(token), []byte(call.Header.Get("Authorization"))) {
		http.Error(w, "only a replica may send results", http.StatusForbidden)
		return
	}
	var p parcel
	if err := json.NewDecoder(http.MaxBytesReader(w, call.Body, maxParcel)).Decode(&p); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	err := errors.New("this replica does not lead")
	if store := in.store.Load(); store != nil {
		err = store.keep(call.Context(), p.Object, p.Results)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
