// Package deploy holds the files that run Flotilla in production, and their tests, which carry the build tag deploy.
//
// The tests of containers need a lab: a directory, named by FLOTILLA_TEST_LAB, with the programs docker and kube. Each
// starts a throwaway engine or cluster with `up`, and deletes it with `down`. `run COMMAND...` runs a command where
// docker or kubectl reaches it, and where published ports, pods and Services answer. `kube load FILE` imports an image.
// Nothing is pulled. With -short the tests use few keys, and compile the server outside the image.
package deploy
