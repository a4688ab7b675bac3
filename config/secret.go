package config

import (
	"fmt"
	"strings"
)

// ReadSecret reads a file that holds a password on one line.
func ReadSecret(path string) (string, error) {
	text, err := ReadText(path)
	if err != nil {
		return "", err
	}
	secret := strings.TrimRight(text, "\r\n")
	if secret == "" || strings.ContainsAny(secret, "\r\n") {
		return "", fmt.Errorf("%s must hold one line, the password or secret", path)
	}
	return secret, nil
}

// secretFile binds a directive that gives another one's value as the content of a file.
func secretFile(field func(*Config) *string) binding {
	return binding{syntax: "PATH", set: func(c *Config, words []string) (err error) {
		*field(c), err = ReadSecret(words[0])
		return err
	}}
}
