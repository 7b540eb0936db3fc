# The HTML report's own files, as an object that is linked into the client.

WEB := client/view/web
WEB_BUILD := $(BUILD)/web
# Only main.js does anything as it loads, so it is last and the others are in any order.
WEB_SCRIPTS := $(filter-out %/main.js,$(sort $(wildcard $(WEB)/*.js))) $(WEB)/main.js

$(WEB_BUILD)/markup.txt: $(WEB)/page.html
	@mkdir -p $(@D) && sed 's/^ *//' $< >$@

$(WEB_BUILD)/style.txt: $(addprefix $(WEB)/,base.css frame.css panes.css source.css)
	@mkdir -p $(@D) && sed 's/^ *//' $^ >$@

# The modules become one by losing their imports, so no two may declare the same name.
$(WEB_BUILD)/script.txt: $(WEB_SCRIPTS)
	@mkdir -p $(@D) && sed -e '/^import .*;$$/d' -e '/^import /,/;$$/d' -e 's/^export //' \
		-e '/^ *\/\*\*$$/,/\*\/$$/d' -e 's/^ *//' $^ >$@

$(WEB_BUILD)/web.o: $(WEB)/web.S $(addprefix $(WEB_BUILD)/,markup.txt style.txt script.txt)
	$(call say,EMBED)$(CC) -Wa,-I$(WEB_BUILD) -c $< -o $@

$(BUILD)/bin/sonde: $(WEB_BUILD)/web.o
