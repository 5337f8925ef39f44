package signature

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"

	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// rootTTL is how long a trusted root from TUF is used before it is fetched again.
const rootTTL = time.Hour

// CheckTrustedRoot reports whether text is a trusted_root.json.
func CheckTrustedRoot(text []byte) error {
	_, err := root.NewTrustedRootFromJSON(text)
	return err
}

// trust is what an attestor trusts. The trusted root is read only for a part that the policy does not give.
// The attestor has been through [image.Check], so its keys and certificates parse.
type trust struct {
	service  *service
	attestor *policy.Attestor
	root     *root.TrustedRoot
}

func (t *trust) trustedRoot(ctx context.Context) (_ *root.TrustedRoot, err error) {
	if t.root != nil {
		return t.root, nil
	}
	text := []byte(t.attestor.TrustedRoot)
	if len(text) == 0 && t.attestor.TUF == (policy.TUF{}) {
		text = t.service.TrustedRoot
	}
	if len(text) == 0 {
		if text, err = t.service.fetchRoot(ctx, t.attestor.TUF); err != nil {
			return nil, err
		}
	}
	if t.root, err = root.NewTrustedRootFromJSON(text); err != nil {
		return nil, fmt.Errorf("parsing the trusted root: %w", err)
	}
	return t.root, nil
}

func (s *service) fetchRoot(ctx context.Context, source policy.TUF) ([]byte, error) {
	if !s.Online {
		return nil, unavailable(errors.New("the policy needs Sigstore's trusted root, which needs --registry or --trusted-root"))
	}
	answer, err := s.share(ctx, image.Key("trusted root", source), rootTTL, func(ctx context.Context) (_ [][]byte, err error) {
		downloads := fetcher.NewDefaultFetcher()
		downloads.SetHTTPClient(boundClient{ctx, s.client})
		options := tuf.DefaultOptions().WithDisableLocalCache().WithFetcher(downloads)
		options.RepositoryBaseURL = cmp.Or(source.Mirror, options.RepositoryBaseURL)
		if source.Root != "" {
			options.Root = []byte(source.Root)
		} else if source.RootFile != "" {
			if options.Root, err = os.ReadFile(source.RootFile); err != nil {
				return nil, err
			}
		}
		client, err := tuf.New(options)
		if err != nil {
			return nil, err
		}
		text, err := client.GetTarget("trusted_root.json")
		return [][]byte{text}, err
	})
	if err != nil {
		return nil, unavailable(fmt.Errorf("fetching the trusted root from %s: %v", cmp.Or(source.Mirror, tuf.DefaultMirror), err)) //nolint:errorlint // The cause may be marked already.
	}
	return answer[0], nil
}

// boundClient gives a context to the requests of a library that has none.
type boundClient struct {
	ctx    context.Context
	client *http.Client
}

func (b boundClient) Do(request *http.Request) (*http.Response, error) {
	return b.client.Do(request.WithContext(b.ctx))
}

// logs returns the log whose key the policy gives, or those of the trusted root.
func (t *trust) logs(ctx context.Context, key string, of func(*root.TrustedRoot) map[string]*root.TransparencyLog) (map[string]*root.TransparencyLog, error) {
	if key == "" {
		trusted, err := t.trustedRoot(ctx)
		if err != nil {
			return nil, err
		}
		return of(trusted), nil
	}
	public, _ := image.PublicKey(key)
	encoded, err := x509.MarshalPKIXPublicKey(public)
	id := sha256.Sum256(encoded)
	return map[string]*root.TransparencyLog{hex.EncodeToString(id[:]): {
		ID: id[:], PublicKey: public, HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256, ValidityPeriodStart: time.Unix(0, 0),
	}}, err
}

// certificateAuthorities trusts each of the policy's roots. A signature's intermediates only help to reach one.
func (t *trust) certificateAuthorities(ctx context.Context, intermediates []*x509.Certificate) (authorities []root.CertificateAuthority, err error) {
	if t.attestor.Roots == "" {
		trusted, err := t.trustedRoot(ctx)
		if err != nil {
			return nil, err
		}
		return trusted.FulcioCertificateAuthorities(), nil
	}
	roots, _ := image.Certificates(t.attestor.Roots)
	for _, anchor := range roots {
		authorities = append(authorities, &root.FulcioCertificateAuthority{Root: anchor, Intermediates: slices.Concat(roots, intermediates)})
	}
	return authorities, nil
}

func (t *trust) timestampAuthorities(ctx context.Context) (authorities []root.TimestampingAuthority, err error) {
	if t.attestor.TimestampChain == "" {
		trusted, err := t.trustedRoot(ctx)
		if err != nil {
			return nil, err
		}
		return trusted.TimestampingAuthorities(), nil
	}
	chain, _ := image.Certificates(t.attestor.TimestampChain)
	var shared root.SigstoreTimestampingAuthority
	var anchors []*x509.Certificate
	for _, certificate := range chain {
		switch {
		case !certificate.IsCA:
			shared.Leaf = certificate
		case bytes.Equal(certificate.RawSubject, certificate.RawIssuer):
			anchors = append(anchors, certificate)
		default:
			// An authority that names no use may be put to any, but the library wants this one named.
			if len(certificate.ExtKeyUsage) == 0 {
				certificate.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageTimeStamping}
			}
			shared.Intermediates = append(shared.Intermediates, certificate)
		}
	}
	for _, anchor := range anchors {
		authority := shared
		authority.Root = anchor
		authorities = append(authorities, &authority)
	}
	return authorities, nil
}

// material hands sigstore-go the parts that one step needs.
type material struct {
	root.BaseTrustedMaterial
	key          signature.Verifier
	logs, ctLogs map[string]*root.TransparencyLog
	authorities  []root.CertificateAuthority
}

func (m *material) RekorLogs() map[string]*root.TransparencyLog { return m.logs }

func (m *material) CTLogs() map[string]*root.TransparencyLog { return m.ctLogs }

func (m *material) FulcioCertificateAuthorities() []root.CertificateAuthority { return m.authorities }

func (m *material) PublicKeyVerifier(string) (root.TimeConstrainedVerifier, error) {
	if m.key == nil {
		return nil, errors.New("the attestor has no key")
	}
	return root.NewExpiringKey(m.key, time.Time{}, time.Time{}), nil
}
