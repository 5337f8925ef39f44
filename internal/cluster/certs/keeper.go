// Package certs keeps the webhook's serving certificate in a Secret that all replicas share.
//
// No call fails during a rotation, because it takes three steps with a wait after each:
// the new authority joins the bundle, the replicas serve from it once every webhook
// configuration trusts it, and only then does the old authority leave the bundle.
package certs

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/watch"
)

const (
	// startInterval is how often a replica without a certificate looks for one.
	startInterval = 200 * time.Millisecond
	stepLimit     = 30 * time.Second
)

// Options say where the certificate is kept and who must trust it.
type Options struct {
	Clients           *connect.Clients
	Namespace, Secret string
	// Hosts are the DNS names or IP addresses that kube-apiserver calls.
	Hosts []string
	// Supplied says that someone else, such as cert-manager, writes the Secret.
	Supplied bool
	// Validity is that of the certificates that are made. A short one shortens every wait to match.
	Validity time.Duration
	// Configuration names the two webhook configurations that carry [Keeper.CABundle].
	Configuration string
	// Changed is called after [Keeper.CABundle] has changed. It must not block.
	Changed func()
	Log     *slog.Logger
}

// Keeper holds one replica's certificate. It is safe for concurrent use.
type Keeper struct {
	options Options
	// interval is the time between two looks at the Secret, settle that for all replicas and
	// API servers to see a change, and overlap that for which a replaced authority stays trusted.
	interval, settle, overlap time.Duration

	held atomic.Pointer[held]

	// turn is held from reading the Secret until acting on it, so that an older reading never wins.
	turn  sync.Mutex
	trust trustTimer
	// switched is when this replica last changed to another supplied certificate.
	switched time.Time
}

// held is what a replica serves, and what it asks kube-apiserver to trust.
type held struct {
	serving *pair
	bundle  authorities
}

// New returns a keeper that holds nothing until [Keeper.Follow] or [Keeper.Rotate] runs.
func New(options Options) *Keeper {
	interval := min(10*time.Second, options.Validity/60)
	return &Keeper{options: options, interval: interval, settle: 6 * interval, overlap: min(time.Hour, options.Validity/6)}
}

// GetCertificate is for [tls.Config].
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if current := k.held.Load(); current != nil {
		return &current.serving.Certificate, nil
	}
	return nil, fmt.Errorf("the Secret %s/%s has no usable certificate yet", k.options.Namespace, k.options.Secret)
}

// Sign returns a digest of message that only the holders of the served certificate's key can make.
func (k *Keeper) Sign(message string) (string, error) {
	own, err := k.GetCertificate(nil)
	if err != nil {
		return "", err
	}
	key, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(message))
	return hex.EncodeToString(mac.Sum(nil)), err
}

// CABundle returns the PEM that the webhook configurations must carry, or nil while there is no certificate.
func (k *Keeper) CABundle() []byte {
	if current := k.held.Load(); current != nil {
		return current.bundle.encode()
	}
	return nil
}

// NotAfter returns when the served certificate expires, or the zero time while there is none.
func (k *Keeper) NotAfter() time.Time {
	if current := k.held.Load(); current != nil {
		return current.serving.Leaf.NotAfter
	}
	return time.Time{}
}

// Follow serves what the Secret holds, until ctx ends. Every replica runs it.
// While the Secret is missing, broken or out of reach, the last good certificate stays in use.
func (k *Keeper) Follow(ctx context.Context) { k.repeat(ctx, k.follow) }

// Rotate makes and renews the certificate, until ctx ends. The leader runs it; two at
// once do no harm. It leaves a supplied Secret alone.
func (k *Keeper) Rotate(ctx context.Context) {
	if !k.options.Supplied {
		k.repeat(ctx, k.rotate)
	}
}

func (k *Keeper) repeat(ctx context.Context, step func(context.Context) error) {
	var reported string
	for {
		k.turn.Lock()
		limited, cancel := context.WithTimeout(ctx, stepLimit)
		err := step(limited)
		cancel()
		k.turn.Unlock()
		switch {
		case err == nil || ctx.Err() != nil:
			reported = ""
		case err.Error() != reported:
			reported = err.Error()
			k.options.Log.Warn("the serving certificate stays as it is", "secret", k.options.Secret, "error", err)
		}
		wait := k.interval
		if k.held.Load() == nil {
			wait = min(wait, startInterval)
		}
		if !watch.Sleep(ctx, wait) {
			return
		}
	}
}

func (k *Keeper) follow(ctx context.Context) error {
	secret, err := k.read(ctx)
	switch {
	case err != nil:
		return err
	case secret == nil && k.options.Supplied:
		return errors.New("the Secret does not exist")
	case secret == nil:
		return nil
	}
	stored, err := parseSecret(secret)
	if err == nil {
		err = stored.serving.validFor(stored.bundle, k.options.Hosts)
	}
	if err != nil {
		return err
	}
	if k.options.Supplied {
		return k.followSupplied(ctx, stored.held)
	}
	k.hold(stored.held)
	return nil
}

// followSupplied adds the overlap that a Secret which is replaced in one write lacks.
func (k *Keeper) followSupplied(ctx context.Context, offered held) error {
	current := k.held.Load()
	if current == nil || current.serving.equal(offered.serving) && time.Since(k.switched) > k.overlap {
		k.hold(offered)
		return nil
	}
	both := current.bundle.with(offered.bundle)
	k.hold(held{current.serving, both})
	if current.serving.equal(offered.serving) {
		return nil
	}
	trusted, err := k.trustedBundles(ctx)
	if err != nil {
		return err
	}
	if k.trust.since(offered.serving, trusted) >= k.settle || !current.serving.trustedBy(append(trusted, both)) {
		k.switched = time.Now()
		k.hold(held{offered.serving, both})
	}
	return nil
}

func (k *Keeper) hold(next held) {
	last := k.held.Swap(&next)
	if last == nil || !last.serving.equal(next.serving) {
		k.options.Log.Info("serving a certificate", "notAfter", next.serving.Leaf.NotAfter)
	}
	if last == nil || !bytes.Equal(last.bundle.encode(), next.bundle.encode()) {
		k.options.Changed()
	}
}
