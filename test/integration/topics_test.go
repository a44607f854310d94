//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/test/harness"
)

func TestTopicsThatLoseRecords(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Up("--commit-every", "1h")
	applyTextTaps(c, "p", textTapJSON("items", `"partitions": 1,`))
	tap := textTap{t, c, "items", c.Topic("p", "items")}
	tap.send(c.Client(), textRecord("a", "1"), textRecord("b", "1"))
	tap.has("a=1", "b=1")

	t.Log("records expire while the tap is disabled")
	c.Run("tap", "disable", "p.items")
	harness.Eventually(t, time.Minute, tap.expectUnassigned)
	tap.send(c.Client(), textRecord("lost", "1"), textRecord("c", "1"))
	tap.deleteBelow(3)
	c.Run("tap", "enable", "p.items")
	tap.skipGap("no longer has offsets 2 to 2")
	tap.has("a=1", "b=1", "c=1")

	t.Log("the topic is created again and filled past the tap's offset")
	tap.send(c.Client(), textRecord("d", "1"))
	tap.has("a=1", "b=1", "c=1", "d=1")
	tap.deleteTopic(tap.topic)
	c.CreateTopic("default.p.items", 1)
	for version := range 8 {
		tap.send(c.Client(), textRecord("a", fmt.Sprint(version+2)))
	}
	tap.skipGap("was deleted and created again")
	tap.has("a=9", "b=1", "c=1", "d=1")

	t.Log("the checked topic is deleted")
	var checked string
	harness.Check(t, c.OpenDatabase().QueryRow("SELECT checked_topic FROM taps").Scan(&checked))
	tap.send(c.Client(), textRecord("e", "1"))
	tap.deleteTopic(checked)
	tap.send(c.Client(), textRecord("f", "1"))
	tap.has("a=9", "b=1", "c=1", "d=1", "e=1", "f=1")
}

// expectUnassigned fails while check's group still has the tap's topic in a member's share.
func (tap textTap) expectUnassigned() error {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{tap.c.Name + "-check"}
	group := harness.Must(request.RequestWith(tap.Context(), tap.c.Client())).Get(tap).Groups[0]
	if group.State != "Stable" {
		return fmt.Errorf("the group is %s", group.State)
	}
	if share := string(group.Members[0].MemberAssignment); strings.Contains(share, tap.topic) {
		return fmt.Errorf("the member has %q", share)
	}
	return nil
}

// skipGap expects the tap to stop with some words, and restarts it.
func (tap textTap) skipGap(words string) {
	tap.Helper()
	if _, err := tap.c.Try(tap.Context(), "status", "--wait"); err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), "tap skip-gap p.items") {
		tap.Fatalf("the wait ended with %v, want a failure with %q", err, words)
	}
	harness.Eventually(tap, time.Minute, func() error {
		if status := tap.c.Run("status"); !strings.Contains(status, words) {
			return fmt.Errorf("the status is %s", status)
		}
		return nil
	})
	tap.c.Run("tap", "skip-gap", "p.items")
}

func (tap textTap) deleteBelow(offset int64) {
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: tap.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}}}
	reply := harness.Must(request.RequestWith(tap.Context(), tap.c.Client())).Get(tap)
	harness.Check(tap, kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode))
}

func (tap textTap) deleteTopic(name string) {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	reply := harness.Must(request.RequestWith(tap.Context(), tap.c.Client())).Get(tap)
	harness.Check(tap, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
}
