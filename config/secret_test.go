package config

import "testing"

func TestSecretsComeFromFiles(t *testing.T) {
	inFiles(t, map[string]string{"bare": "one two", "unix": "one two\n", "windows": "\ufeffone two\r\n", "empty": "\n", "lines": "one\ntwo\n"})
	for _, path := range []string{"bare", "unix", "windows"} {
		c := mustLoad(t, []string{"FLOTILLA_REQUIREPASS_FILE=" + path}, "--cluster-secret-file", path, "--cluster-secret-also-file", path)
		equal(t, path, []string{c.RequirePass, c.ClusterSecret, c.OtherClusterSecret}, []string{"one two", "one two", "one two"})
	}
	for path, want := range map[string]string{"empty": "empty must hold one line", "lines": "lines must hold one line", "absent": "open absent"} {
		_, err := Load([]string{"--requirepass-file", path}, nil)
		failsWith(t, err, "command line: requirepass-file: "+want)
	}
	_, err := mustLoad(t, nil).With(Setting{"requirepass-file", "bare"})
	failsWith(t, err, "CONFIG SET failed")
}
