package main

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/util/cert"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/report"
)

const loopback = "127.0.0.1"

func (b *bench) file(name string) string { return filepath.Join(b.scratch, name) }

func (b *bench) writeCertificate() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	return errors.Join(err, os.WriteFile(b.file("tls.crt"), certificate, 0o600), os.WriteFile(b.file("tls.key"), key, 0o600))
}

// writeYAML returns the path of a scratch file that holds objects.
func (b *bench) writeYAML(name string, objects []doc.Object) (string, error) {
	var text bytes.Buffer
	if err := report.WriteYAML(&text, objects); err != nil {
		return "", err
	}
	return b.file(name), os.WriteFile(b.file(name), text.Bytes(), 0o600)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

// listen starts a program that takes --listen, --tls-cert and --tls-key, and waits for its port.
func (b *bench) listen(ctx context.Context, route, program string, args ...string) (endpoint, error) {
	port, portErr := freePort()
	ca, caErr := os.ReadFile(b.file("tls.crt"))
	if err := errors.Join(portErr, caErr); err != nil {
		return endpoint{}, err
	}
	address := loopback + ":" + port
	server, err := b.start(ctx, nil, program, append(args, "--listen", address, "--tls-cert", b.file("tls.crt"), "--tls-key", b.file("tls.key"))...)
	if err != nil {
		return endpoint{}, err
	}
	return endpoint{url: "https://" + address + route, ca: ca, server: server}, server.await(func() error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

// serve starts Sanmon, with the decision cache off, on a file of the given name.
func (b *bench) serve(ctx context.Context, name string, objects []doc.Object) (endpoint, error) {
	file, err := b.writeYAML(name+".yaml", slices.Concat(objects, b.load.namespaces))
	if err != nil {
		return endpoint{}, err
	}
	return b.listen(ctx, "/validate", b.sanmon, "serve", "--policies", file, "--decision-cache=0")
}
