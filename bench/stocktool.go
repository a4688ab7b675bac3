package main

// redis-benchmark checks the figures of this program's own generator, and speaks TLS.

import (
	"context"
	"encoding/csv"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"flotilla/localcluster"
)

var stockScenarios = []scenario{
	{oneDurableNode, million, setString, stockRows("stock", "1 node, `redis-benchmark`", false)},
	{shape{start: startWithTLS}, million, setString, stockRows("tls", "1 node, TLS, `redis-benchmark`", true)},
}

func stockRows(id, title string, overTLS bool) (rows []row) {
	for _, test := range []string{"GET", "SET"} {
		for _, pipeline := range []int{32, 1} {
			r := rate(fmt.Sprintf("%s-%s-%d", id, strings.ToLower(test), pipeline), title+", `"+test+"`", reads(template(test), pipeline))
			r.metric = stockRate{r.metric.(throughput), overTLS}
			rows = append(rows, r)
		}
	}
	return rows
}

// stockRate is the rate that redis-benchmark reports for the test that command names.
type stockRate struct {
	throughput
	overTLS bool
}

func (s stockRate) measure(ctx context.Context, o *options, bed *testbed) (samples, error) {
	tool, err := localcluster.Redis88.Program("redis-benchmark")
	if err != nil {
		return nil, err
	}
	port, requests := strconv.Itoa(bed.Nodes[0].Port), int(o.length.Seconds()*30_000)*min(s.pipeline, 20)
	args := []string{
		"--csv", "-t", string(s.command), "-n", strconv.Itoa(requests), "-P", strconv.Itoa(s.pipeline),
		"-c", strconv.Itoa(connectionCount), "-r", strconv.Itoa(bed.keys), "-d", "64",
	}
	if s.overTLS {
		own := bed.Nodes[0].Args
		port, args = own[slices.Index(own, "--tls-port")+1], append(args, "--tls", "--insecure")
	}
	output, err := exec.CommandContext(ctx, tool, append(args, "-p", port)...).Output()
	if err != nil {
		return nil, fmt.Errorf("redis-benchmark: %w", err)
	}
	lines, err := csv.NewReader(strings.NewReader(string(output))).ReadAll()
	if err != nil || len(lines) != 2 {
		return nil, fmt.Errorf("redis-benchmark printed %q", output)
	}
	perSecond, err := strconv.ParseFloat(lines[1][1], 64)
	return samples{perSecond}, err
}

func startWithTLS(ctx context.Context, o *options, sys *system) (*localcluster.Cluster, error) {
	openssl, err := localcluster.Redis88.Program("openssl")
	if err != nil {
		return nil, err
	}
	cert, key := filepath.Join(o.scratchDir, "tls.crt"), filepath.Join(o.scratchDir, "tls.key")
	if output, err := exec.CommandContext(ctx, openssl, "req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
		"-subj", "/CN=bench", "-out", cert, "-keyout", key).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("openssl: %w: %s", err, output)
	}
	port, release, err := localcluster.ReservePort()
	if err != nil {
		return nil, err
	}
	defer release()
	flags := []string{"--tls-port", strconv.Itoa(port), "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"}
	return startCluster(ctx, o, sys, shape{ownFlags: flags, peerFlags: slices.Concat(syncAlways, flags)})
}
