package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"flotilla/certs/certstest"
	"flotilla/internal/testseed"
)

func socketPair(t *testing.T) (own *socket, client net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if client, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close(); accepted.Close() })
	return newSocket(accepted), client
}

func securedPair(t *testing.T) (*socket, *tls.Conn) {
	authority := certstest.NewAuthority(t)
	own, plain := socketPair(t)
	trusting := authority.Client()
	trusting.ServerName = "server"
	client, shaken := tls.Client(plain, trusting), make(chan error)
	go func() { shaken <- client.Handshake() }()
	if err := errors.Join(own.secure(t.Context(), &tls.Config{Certificates: []tls.Certificate{authority.Issue("server").Pair}}), <-shaken); err != nil {
		t.Fatal(err)
	}
	return own, client
}

func TestATLSWriteThatTheSocketCutsShortIsResumed(t *testing.T) {
	random := testseed.Random(t)
	own, client := securedPair(t)
	for range 3 {
		// Nobody reads, so a write that waited would never return.
		var sent, rest []byte
		for len(rest) == 0 {
			reply := bytes.Repeat([]byte{byte(random.Uint32()), byte(len(sent)), 1}, 1+random.IntN(recordBytes))
			sent, rest = append(sent, reply...), own.TryWrite(reply)
		}
		written := make(chan error)
		go func() {
			_, err := own.Write(rest)
			written <- err
		}()
		got := make([]byte, len(sent))
		_, err := io.ReadFull(client, got)
		if err = errors.Join(err, <-written); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("%d bytes did not arrive as they were sent: %v", len(sent), err)
		}
	}
	for len(own.TryWrite(make([]byte, recordBytes))) == 0 {
	}
	_ = own.Close() // does not wait either
}

func TestATLSReadSurvivesAnInterruptAndSeesAHangUp(t *testing.T) {
	own, client := securedPair(t)
	b := make([]byte, 8)
	_ = own.SetReadDeadline(time.Unix(0, 1))
	if _, err := own.Read(b); !errors.Is(err, os.ErrDeadlineExceeded) || own.HasHungUp() {
		t.Fatalf("an interrupt gave %v", err)
	}
	_ = own.SetReadDeadline(time.Time{})
	_, _ = client.Write([]byte("last"))
	client.Close()
	for deadline := time.Now().Add(time.Minute); runtime.GOOS == "linux" && !own.HasHungUp(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the hang-up is not noticed")
		}
	}
	if n, err := own.Read(b); err != nil || string(b[:n]) != "last" {
		t.Errorf("the last request is %q: %v", b[:n], err)
	}
	if _, err := own.Read(b); !errors.Is(err, io.EOF) {
		t.Errorf("the end is %v", err)
	}
}

func TestASilentClientsHandshakeEnds(t *testing.T) {
	own, client := socketPair(t)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := own.secure(ctx, &tls.Config{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the handshake gave %v", err)
	}
	if _, err := client.Read(make([]byte, 1)); err == nil {
		t.Error("the connection is still open")
	}
}
