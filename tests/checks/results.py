def found(results):
    return {f.title: [f.place, *(f"{site.file}:{site.line}" for site in f.sites)] for f in results.findings}
