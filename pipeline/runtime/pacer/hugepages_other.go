//go:build !linux

package pacer

func askForHugePages() {}
