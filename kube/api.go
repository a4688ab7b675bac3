package kube

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"flotilla/certs"
)

const (
	requestTimeout = 2 * time.Second
	// watchTimeout ends a watch, so that a connection that has died in silence is not trusted for long.
	watchTimeout = 5 * time.Minute
	// maxStatusBytes is read of a refusal.
	maxStatusBytes = 4096
)

var errNotFound = errors.New("not found")

// api reads one namespace's objects with a service account's rights.
type api struct {
	url, namespace, tokenFile string
	client                    *http.Client
}

func newAPI(serverURL, accountDir string) (*api, error) {
	authority, err := certs.ReadAuthorities(filepath.Join(accountDir, "ca.crt"))
	if err != nil {
		return nil, err
	}
	namespace, err := os.ReadFile(filepath.Join(accountDir, "namespace"))
	return &api{
		url: strings.TrimSuffix(serverURL, "/"), namespace: strings.TrimSpace(string(namespace)), tokenFile: filepath.Join(accountDir, "token"),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority}}},
	}, err
}

// get returns the body of a successful answer, for the caller to close.
func (a *api) get(ctx context.Context, group, resource string) (io.ReadCloser, error) {
	token, err := os.ReadFile(a.tokenFile) // the kubelet keeps replacing it
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/%s/namespaces/%s/%s", a.url, group, a.namespace, resource), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("%s: %w", resource, errNotFound)
	}
	var status struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxStatusBytes)).Decode(&status) // the code alone will do
	return nil, fmt.Errorf("%s: %s: %s", resource, response.Status, status.Message)
}

type metadata struct {
	Name string
	// DeletionTimestamp is zero until the object is deleted. A pod's is the end of its grace period.
	DeletionTimestamp time.Time
}

type statefulSet struct {
	Metadata metadata
	Spec     struct {
		Replicas int
		Ordinals struct{ Start int }
		Selector struct{ MatchLabels map[string]string }
	}
}

type podState struct {
	Metadata metadata
	Status   struct{ PodIP string }
}

func (a *api) statefulSet(ctx context.Context, name string) (set statefulSet, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := a.get(ctx, "apis/apps/v1", "statefulsets/"+name)
	if err != nil {
		return set, err
	}
	defer body.Close()
	return set, json.NewDecoder(body).Decode(&set)
}

// watchPods reports each of a StatefulSet's pods, and then every change to one, until the watch ends. A pod that is
// gone has only its name.
func (a *api) watchPods(ctx context.Context, set statefulSet, note func(podState)) error {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout+requestTimeout)
	defer cancel()
	var labels []string
	for label, value := range set.Spec.Selector.MatchLabels {
		labels = append(labels, label+"="+value)
	}
	query := url.Values{"watch": {"true"}, "labelSelector": {strings.Join(labels, ",")}, "timeoutSeconds": {fmt.Sprint(watchTimeout.Seconds())}}
	body, err := a.get(ctx, "api/v1", "pods?"+query.Encode())
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   string
			Object podState
		}
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF) || event.Type == "ERROR": // the server has ended it
			return nil
		case err != nil:
			return err
		case event.Type == "DELETED":
			note(podState{Metadata: metadata{Name: event.Object.Metadata.Name}})
		default:
			note(event.Object)
		}
	}
}
