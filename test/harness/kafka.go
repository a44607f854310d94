//go:build integration || chaos || bench || browser

package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is the topic of a tap in the default workspace.
func (c *Cluster) Topic(connection, tap string) string {
	return c.Name + ".default." + connection + "." + tap
}

// Client is a plain Kafka client, of another library than the one taplake uses. Its writes are idempotent.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	defaults := []kgo.Opt{kgo.SeedBrokers(c.Kafka()), kgo.MetadataMinAge(100 * time.Millisecond), kgo.UnknownTopicRetries(20)}
	client := Must(kgo.NewClient(append(defaults, options...)...)).Get(c.t)
	c.t.Cleanup(client.Close)
	return client
}

// CreateTopic makes the topic <Name>.<suffix>, with settings written as key=value, and returns its name.
func (c *Cluster) CreateTopic(suffix string, partitions int32, settings ...string) string {
	c.t.Helper()
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = c.Name+"."+suffix, partitions, 1
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	reply := Must(request.RequestWith(c.t.Context(), c.Client())).Get(c.t)
	Check(c.t, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	return topic.Topic
}

// Produce writes records to a topic, and returns once the broker has acknowledged them.
func (c *Cluster) Produce(topic string, records ...*kgo.Record) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	Check(c.t, c.Client(kgo.DefaultProduceTopic(topic)).ProduceSync(ctx, records...).FirstErr())
}

// Consume reads a topic from its start until it has at least count records.
func (c *Cluster) Consume(topic string, count int) []*kgo.Record {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	client := c.Client(kgo.ConsumeTopics(topic))
	var records []*kgo.Record
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			c.t.Fatalf("%s gave %d of %d records: %v", topic, len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

// Record is a Kafka record, with headers written as name=value.
func Record(key, value string, headers ...string) *kgo.Record {
	record := &kgo.Record{Key: []byte(key), Value: []byte(value)}
	for _, header := range headers {
		name, text, _ := strings.Cut(header, "=")
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(text)})
	}
	return record
}

func (c *Cluster) deleteTopics() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Kafka()))
	if err != nil {
		return err
	}
	defer client.Close()
	all, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err != nil {
		return err
	}
	request := kmsg.NewPtrDeleteTopicsRequest()
	for _, topic := range all.Topics {
		if strings.HasPrefix(*topic.Topic, c.Name) {
			request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: topic.Topic})
		}
	}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		if refusal := kerr.ErrorForCode(topic.ErrorCode); refusal != nil {
			err = errors.Join(err, fmt.Errorf("delete a topic: %w", refusal))
		}
	}
	return err
}
