//go:build integration || chaos || bench || browser

package harness

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAClusterLeavesNothingBehind(t *testing.T) {
	var used *Cluster
	t.Run("use", func(t *testing.T) {
		used = New(t)
		topic := used.CreateTopic("orders", 2)
		used.Produce(topic, Record("k", "v"))
		if got := used.Consume(topic, 1); string(got[0].Value) != "v" {
			t.Errorf("read back %q", got[0].Value)
		}
		file := &s3.PutObjectInput{Bucket: aws.String(bucket), Key: aws.String(used.Name + "/file"), Body: strings.NewReader("x")}
		Must(used.S3().PutObject(t.Context(), file)).Get(t)
	})
	if left := Must(used.Objects(t.Context())).Get(t); len(left) > 0 {
		t.Errorf("%d files are left", len(left))
	}
	if used.administer("DROP DATABASE "+used.Name) == nil {
		t.Error("the database is left")
	}
	for _, topic := range Must(kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), New(t).Client())).Get(t).Topics {
		if strings.HasPrefix(*topic.Topic, used.Name) {
			t.Errorf("%s is left", *topic.Topic)
		}
	}
}
