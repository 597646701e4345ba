package jobs

jobs: "fetch-feed": {
	description: "Download a JSON Feed"
	run: ["sh", "fetch.sh"]
	fresh: "1d"
	effects: ["read-feed"]
	env: FEED: "https://news.example.com:443/feed.json"
	outputs: "items.json": schema: [...{title!: string, url!: string, summary!: string}]
}
