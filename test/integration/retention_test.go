//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/taplake/taplake/test/harness"
)

func TestRecordsWaitForAsLongAsTheyMust(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.CreateTopic("default.p.items", 1, "retention.ms=86400000")
	c.Up("--record-grace", "2s")
	items := textTapJSON("items", `"partitions": 1,`)
	applyTextTaps(c, "p", items, textTapJSON("fresh", ""))
	tap := textTap{t, c, "items", c.Topic("p", "items")}
	for _, topic := range []string{c.Topic("p", "fresh"), tap.topic} {
		harness.Eventually(t, time.Minute, func() error { return tap.expectNoRetention(topic) })
	}

	t.Log("only what is committed is trimmed")
	tap.send(c.Client(), textRecord("a", "1"), textRecord("b", "1"))
	tap.has("a=1", "b=1")
	c.Run("tap", "disable", "p.items")
	harness.Eventually(t, time.Minute, tap.expectUnassigned)
	tap.send(c.Client(), harness.Record("c", `{"id": "c", "text": "1", "owner": "ana"}`))
	harness.Eventually(t, time.Minute, func() error { return tap.expectStart(2) })

	t.Log("the rest is read before another source, and a new access field is filled in")
	legacy := c.CreateTopic("legacy", 1)
	items = strings.Replace(items, `"partitions": 1,`, fmt.Sprintf(`"source": {"topic": %q},`, legacy), 1)
	applyTextTaps(c, "p", items)
	textTap{t, c, "items", legacy}.send(c.Client(), textRecord("d", "1"))
	c.Run("tap", "enable", "p.items")
	tap.has("a=1", "b=1", "c=1", "d=1")
	applyTextTaps(c, "p", strings.Replace(items, `"text":`, `"owner": {"type": "string", "x-accessOwner": true}, "text":`, 1))
	harness.SameRows(t, "owned", canonical(t, c.Query("SELECT id FROM providers.p.items WHERE owner = 'ana'")), []string{`{"id":"c"}`})
}

func (tap textTap) expectNoRetention(topic string) error {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"retention.ms"}}}
	reply := harness.Must(request.RequestWith(tap.Context(), tap.c.Client())).Get(tap)
	if configs := reply.Resources[0].Configs; len(configs) != 1 || *configs[0].Value != "-1" {
		return fmt.Errorf("%s still has a retention", topic)
	}
	return nil
}

func (tap textTap) expectStart(want int64) error {
	const earliest = -2
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = earliest
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: tap.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	if got := harness.Must(request.RequestWith(tap.Context(), tap.c.Client())).Get(tap).Topics[0].Partitions[0].Offset; got != want {
		return fmt.Errorf("the topic starts at %d, want %d", got, want)
	}
	return nil
}
