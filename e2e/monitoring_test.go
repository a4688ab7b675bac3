package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/redis/go-redis/v9"

	"flotilla/cluster"
	"flotilla/localcluster"
)

// scrape returns a node's metrics by series, as they are written: name{label="value"}.
func scrape(ctx context.Context, node *localcluster.Node, login ...string) (series map[string]float64, err error) {
	status, text, err := fetch(ctx, node, "/metrics", login...)
	if err != nil || status != http.StatusOK {
		return nil, fmt.Errorf("%d %s: %w", status, text, err)
	}
	series = map[string]float64{}
	for line := range strings.Lines(text) {
		if at := strings.LastIndexByte(line, ' '); line[0] != '#' {
			if series[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64); err != nil {
				return nil, err
			}
		}
	}
	return series, nil
}

// awaitMetrics waits until the series have the given values, summed over the nodes and, with shard=*, the shards.
// A name that ends in + gives a least value.
func awaitMetrics(t *testing.T, nodes []*localcluster.Node, wanted map[string]float64) {
	t.Helper()
	shardLabel := regexp.MustCompile(`shard="\d+"`)
	eventually(t, "the metrics", func(ctx context.Context) error {
		sums := map[string]float64{}
		for _, node := range nodes {
			series, err := scrape(ctx, node)
			if err != nil {
				return err
			}
			for name, value := range series {
				sums[name] += value
				if shardLabel.MatchString(name) {
					sums[shardLabel.ReplaceAllString(name, "shard=*")] += value
				}
			}
		}
		for name, want := range wanted {
			name, isLeast := strings.CutSuffix(name, "+")
			if got, found := sums["flotilla_"+name]; !found || got < want || got > want && !isLeast {
				return fmt.Errorf("%s is %v (exported: %v), want %v", name, got, found, want)
			}
		}
		return nil
	})
}

// logLines returns the lines of a node's log, which must all be JSON.
func logLines(t *testing.T, node *localcluster.Node) (lines []logLine) {
	t.Helper()
	for text := range strings.Lines(logOf(node)) {
		var line logLine
		if err := json.Unmarshal([]byte(text), &line); strings.HasSuffix(text, "\n") && (err != nil || line.Time.IsZero() || line.Level == "") {
			t.Fatalf("%v in the log line %s", err, text)
		}
		lines = append(lines, line)
	}
	return lines
}

type logLine struct {
	Time                      time.Time
	Level, Msg, Group, Reason string
}

func awaitReason(t *testing.T, nodes []*localcluster.Node, message, reason string) {
	t.Helper()
	eventually(t, fmt.Sprintf("a node to log %q because %q", message, reason), func(context.Context) error {
		for _, node := range nodes {
			for _, line := range logLines(t, node) {
				if line.Msg == message && line.Reason == reason && line.Group != "" {
					return nil
				}
			}
		}
		return expect(false, "none has")
	})
}

func TestMetricsAndLogsFollowACluster(t *testing.T) {
	t.Parallel()
	f := startMonitored(t, sharded, localcluster.Options{Spares: 1})
	key := f.key(1, "private")
	f.do("SET", key, "value")
	f.do("GET", key)
	f.do("GET", f.key(1, "absent"))
	eventually(t, "a script to invent an error code", func(ctx context.Context) error {
		err := f.leader(1).Do(ctx, "EVAL", "return redis.error_reply('private matter')", 1, key).Err()
		return expect(redis.HasErrorPrefix(err, "private"), "%v", err)
	})
	awaitMetrics(t, f.Nodes, map[string]float64{
		`ready`: 3, `cluster_reachable_nodes`: 9, `disk_free_bytes+`: 1, `memory_used_bytes+`: 1, `connections_total+`: 6, `uncertain_writes_total+`: 0,
		`commands_total{command="get"}+`: 2, `command_duration_seconds_count{command="get"}+`: 2, `errors_total{code="other"}+`: 1,
		`shard_hits_total{shard="1"}+`: 1, `shard_misses_total{shard="1"}+`: 1, `shard_hits_total{shard="0"}`: 0, `shard_keys{shard="1"}`: 3,
		`shard_is_leader{shard="1"}`: 1, `shard_has_leader{shard="metadata"}`: 3, `shard_copies{shard="1"}`: 3, `shard_lag_bytes{shard="1"}`: 0,
		`shard_fsync_duration_seconds_count{shard="1"}+`: 3, `shard_commit_duration_seconds_count{shard="1"}+`: 1, `last_backup_timestamp_seconds`: 0,
	})
	checkExportedNames(t, f.Nodes)
	checkIdleClusterIsSilent(f)

	victim := f.leader(1)
	victim.Kill()
	awaitMetrics(t, f.others(victim), map[string]float64{
		`shard_is_leader{shard="1"}`: 1, `shard_elections_total{shard="1"}+`: 2, `shard_copies{shard="1"}`: 2, `shard_wanted_copies{shard="1"}`: 6, `ready`: 2,
	})
	awaitReason(t, f.others(victim), "leading", victim.Addr+" fell silent")

	must(t, victim.Start())
	awaitReason(t, f.others(victim), "handing over", "the preferred node has caught up")
	f.grow(1)
	// A copy that moves to the new node takes its count with it, so any shard's will do.
	awaitMetrics(t, f.Nodes, map[string]float64{`shard_moves_total{outcome="landed",shard=*}+`: 1, `cluster_moving_slots`: 0, `ready`: 4})

	must(t, victim.Terminate(patiently(t)))
	awaitReason(t, []*localcluster.Node{victim}, "handing over", "this node is stopping, or was asked to")
	awaitReason(t, f.others(victim), "leading", victim.Addr+" handed over")
}

// checkExportedNames holds the docs, the dashboard and the alerts to what the nodes export.
func checkExportedNames(t *testing.T, nodes []*localcluster.Node) {
	names, docs := regexp.MustCompile(`flotilla_[a-z_]+[a-z]`), readFile(t, "../docs/monitoring.md")
	exported := map[string]bool{}
	for _, node := range nodes {
		series, err := scrape(patiently(t), node)
		must(t, err)
		for name := range series {
			if exported[names.FindString(name)] = true; !strings.HasPrefix(name, "flotilla_") || strings.Contains(name, "private") {
				t.Errorf("%s is exported", name)
			}
		}
	}
	for name := range exported {
		family := regexp.MustCompile(`^flotilla_|_(bucket|sum|count)$`).ReplaceAllString(name, "")
		if !strings.HasPrefix(family, "go_") && !strings.HasPrefix(family, "process_") && !strings.Contains(docs, "`"+family+"`") {
			t.Errorf("%s is not documented", name)
		}
	}
	alerts := readFile(t, "../deploy/monitoring/alerts.yml")
	for _, text := range []string{alerts, readFile(t, "../deploy/monitoring/dashboard.json")} {
		used := names.FindAllString(text, -1)
		must(t, expect(len(used) > 0, "no metric is used"))
		for _, name := range used {
			if !exported[name] {
				t.Errorf("%s is used, but not exported", name)
			}
		}
	}
	for _, alert := range strings.Split(alerts, "- alert:")[1:] {
		_, anchor, _ := strings.Cut(strings.TrimSpace(alert), "runbook_url: docs/monitoring.md#")
		if anchor == "" || !strings.Contains(strings.ToLower(docs), "\n### "+strings.ReplaceAll(anchor, "-", " ")+"\n") {
			t.Errorf("no section says what to do about%s", alert)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// checkIdleClusterIsSilent watches, as a monitoring system would, for longer than any of a node's periodic chores.
// A crowded machine can cause an election, which is worth logging, so one silent period is enough.
func checkIdleClusterIsSilent(f *fleet) {
	period := 11 * time.Second
	if testing.Short() {
		period = time.Second
	}
	lastNews, logs := time.Now(), ""
	ctx, cancel := context.WithTimeout(f.t.Context(), 3*patience)
	defer cancel()
	for time.Since(lastNews) < period {
		for _, path := range []string{"/readyz", "/metrics", "/status.json"} {
			_, _, err := fetch(ctx, f.Nodes[0], path)
			must(f.t, err)
		}
		time.Sleep(time.Second)
		if now := f.Logs(1); now != logs {
			lastNews, logs = time.Now(), now
		}
	}
}

// pageContent is what the status page's script is given.
type pageContent struct {
	Picture  cluster.Status
	Hot, Big *struct{ Keys []struct{ Name string } }
	Slow     []struct{ Command string }
}

func TestEachUserSeesWhatTheirRulesAllow(t *testing.T) {
	t.Parallel()
	const password = "hunter2hunter2"
	f := startMonitored(t, sharded, localcluster.Options{
		Password: password, Flags: []string{"--slowlog-log-slower-than", "0"},
	})
	node := f.Nodes[0]
	for name, rules := range map[string][]any{
		"scraper":  {"+info"},
		"watcher":  {"+info", "+flotilla|status"},
		"tenant":   {"+@all", "~*mine"},
		"disabled": {"+@all", "~*", "off"},
	} {
		f.do(append([]any{"ACL", "SETUSER", name, "on", ">" + password}, rules...)...)
	}
	// The page is for the whole cluster, so these are on another node's shard.
	cutShort := f.key(2, strings.Repeat("mine", 1000)+"no")
	for _, key := range []string{f.key(2, "mine"), f.key(2, "<b>\xff\u202e"), cutShort} {
		f.do("SET", key, strings.Repeat("v", 20_000))
	}
	mine, odd := f.key(2, "mine"), `"`+f.key(2, `<b>\xff\u202e"`)

	await := func(user, path string, want int, check func(body string) error) {
		t.Helper()
		eventually(t, user+" to get "+path, func(ctx context.Context) error {
			status, body, err := fetch(ctx, node, path, user, password)
			if strings.Contains(body, password) {
				t.Fatalf("%s shows the password: %s", path, body)
			}
			if err != nil || status != want || check == nil {
				return expect(status == want, "%d %s %v", status, body, err)
			}
			return check(body)
		})
	}
	awaitPage := func(user string, isRight func(pageContent) bool) {
		t.Helper()
		await(user, "/status.json", http.StatusOK, func(body string) error {
			var page pageContent
			must(t, json.Unmarshal([]byte(body), &page))
			return expect(len(page.Picture.Nodes) == 3 && isRight(page), "%s", body)
		})
	}
	awaitPage("default", func(p pageContent) bool {
		return len(p.Big.Keys) == 3 && strings.Contains(fmt.Sprint(p.Big), odd) && p.Hot != nil && len(p.Slow) > 0
	})
	awaitPage("tenant", func(p pageContent) bool { return len(p.Big.Keys) == 1 && p.Big.Keys[0].Name == mine && p.Slow == nil })
	awaitPage("watcher", func(p pageContent) bool { return p.Big == nil && p.Hot == nil && p.Slow == nil })
	await("scraper", "/metrics", http.StatusOK, nil)
	await("scraper", "/status.json", http.StatusForbidden, nil)
	await("scraper", "/debug/pprof/profile", http.StatusForbidden, nil)
	await("watcher", "/debug/pprof/profile?seconds=301", http.StatusBadRequest, nil)
	await("watcher", "/debug/pprof/profile?seconds=1", http.StatusOK, func(body string) error {
		taken, err := profile.ParseData([]byte(body))
		return expect(err == nil && time.Duration(taken.DurationNanos) >= time.Second, "%v %v", taken, err)
	})
	for _, path := range []string{"/", "/status.json", "/metrics", "/debug/pprof/profile"} {
		await("disabled", path, http.StatusUnauthorized, nil)
		await("nobody", path, http.StatusUnauthorized, nil)
		if status, body, err := fetch(patiently(t), node, path); status != http.StatusUnauthorized {
			t.Errorf("with no login, %s gives %d %s %v", path, status, body, err)
		}
	}
}

func TestMetricsAreNoWayAroundTLS(t *testing.T) {
	t.Parallel()
	f := prepareSecured(t, alone, localcluster.Options{Ports: []string{"http-port", "tls-http-port"}})
	node := f.Nodes[0]
	node.Args = append(node.Args, "--port", "0", "--tls-port", strconv.Itoa(node.Port))
	must(t, f.Start())
	awaitReadiness(t, node, "ready")
	web := http.Client{Transport: &http.Transport{TLSClientConfig: f.clientTLS(), DisableKeepAlives: true}, Timeout: patience}
	for _, path := range []string{"/", "/status.json", "/metrics"} {
		status, body, err := fetch(patiently(t), node, path)
		must(t, expect(status == http.StatusForbidden, "without TLS, %s gives %d %s %v", path, status, body, err))
		response, err := web.Get("https://" + node.AddrOf("tls-http-port") + path)
		must(t, err)
		response.Body.Close()
		must(t, expect(response.StatusCode == http.StatusOK, "over TLS, %s gives %s", path, response.Status))
	}
}
