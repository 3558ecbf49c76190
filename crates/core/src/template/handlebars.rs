//! Handlebars, without escaping, partials, decorators or nested loops, and only over known names.

use std::sync::LazyLock;

use handlebars::template::{BlockParam, HelperTemplate, Parameter, TemplateElement};
use handlebars::{
    Context, Handlebars, Helper, HelperDef, JsonValue, Output, Path, PathSeg, RenderContext,
    RenderError, RenderErrorReason, Renderable, ScopedJson,
};

use super::meter::{self, CALL, COPIED_BYTE};
use super::selection::{Mentions, TemplateDialect};
use super::strings::{self, FUNCTIONS, Scalar};
use super::{Field, Fields, MAX_DEPTH, MAX_OPENERS, MAX_OUTPUT, MAX_STEPS, TemplateError};

const BLOCKS: [&str; 4] = ["if", "unless", "with", "each"];
const BUILT_INS: [&str; 11] = [
    "lookup", "eq", "ne", "gt", "gte", "lt", "lte", "and", "or", "not", "len",
];
const OWNER: &str = "owner";
const OWNER_FIELDS: [&str; 3] = ["kind", "name", "labels"];

/// The price of evaluating a piece of text, a call or an argument.
const NODE: usize = 300;

static REGISTRY: LazyLock<Handlebars<'static>> = LazyLock::new(|| {
    let mut registry = Handlebars::new();
    registry.register_escape_fn(handlebars::no_escape);
    for name in FUNCTIONS.iter().map(|(name, _)| *name).chain(["eq", "ne"]) {
        registry.register_helper(name, Box::new(StringHelper(name)));
    }
    registry.register_helper("lookup", Box::new(Lookup));
    registry
});

pub(super) struct HandlebarsTemplate {
    compiled: handlebars::Template,
    mentions: Mentions,
    once: RenderPass,
    /// The bodies of its loops.
    repeated: RenderPass,
    length: usize,
}

/// What one pass over a part of a template does outside our helpers. With no variables and no nested loops, that is
/// known before it runs.
#[derive(Clone, Copy, Default)]
struct RenderPass {
    nodes: usize,
    /// Each may copy a text.
    references: usize,
    /// Each may read a text as a number.
    comparisons: usize,
}

impl RenderPass {
    fn cost(self, longest_text: usize) -> usize {
        // A reference makes one plain copy, where the price of a byte allows for several.
        self.nodes * NODE
            + (self.references * longest_text / 8 + self.comparisons * longest_text) * COPIED_BYTE
    }
}

impl HandlebarsTemplate {
    pub(super) fn compile(source: &str) -> Result<Self, TemplateError> {
        // Counting every opener, nested or not, is a bound that no trick of quoting can get around.
        if source.matches(['(', '[', '#', '^']).count() + source.matches("else").count()
            > MAX_OPENERS
            || source
                .split("}}")
                .any(|part| part.matches('{').count() > MAX_DEPTH)
            || source.matches(':').count() > MAX_OPENERS
        {
            return Err(TemplateError::TooDeep);
        }
        let compiled = handlebars::Template::compile(source).map_err(|error| {
            let reason = error.reason().to_string();
            TemplateError::syntax(reason.split([':', '\n']).next().unwrap_or_default())
        })?;
        let mut names = Names::default();
        names.template(&compiled, BlockScope::default())?;
        let Names {
            mentions,
            once,
            repeated,
            ..
        } = names;
        Ok(Self {
            compiled,
            mentions,
            once,
            repeated,
            length: source.len(),
        })
    }

    pub(super) fn render(&self, fields: &Fields<'_>) -> Result<String, TemplateError> {
        let selection = self.mentions.select(fields)?;
        if self.mentions.has_owner() && selection.owner.is_none() {
            return Err(TemplateError::OwnerUnknown);
        }
        // A helper's result, or a literal, can be longer than anything in the claim.
        let longest_text = selection.longest_entry().max(MAX_OUTPUT);
        meter::charge(self.once.cost(longest_text))?;
        if self.repeated.nodes > 0 {
            let longest_map = selection
                .maps
                .iter()
                .map(|(_, entries)| entries.len())
                .max()
                .unwrap_or(0);
            let of_owner = selection
                .owner
                .as_ref()
                .map_or(0, |owner| owner.labels.len() + OWNER_FIELDS.len());
            let steps = longest_map.max(selection.texts.len() + selection.maps.len() + of_owner);
            if steps > MAX_STEPS {
                return Err(TemplateError::TooMuchWork);
            }
            meter::charge(
                steps.saturating_mul(self.repeated.cost(longest_text) + self.length * COPIED_BYTE),
            )?;
        }

        let texts = selection
            .texts
            .iter()
            .map(|&(name, text)| (name, JsonValue::from(text)));
        let maps = selection
            .maps
            .iter()
            .map(|(name, entries)| (*name, entries.iter().copied().collect()));
        let owner = selection.owner.iter().map(|owner| {
            let parts = [
                owner.kind.into(),
                owner.name.into(),
                owner.labels.iter().copied().collect::<JsonValue>(),
            ];
            (OWNER, OWNER_FIELDS.into_iter().zip(parts).collect())
        });
        let context = Context::from(texts.chain(maps).chain(owner).collect::<JsonValue>());
        let mut output = Bounded(String::new());
        match self.compiled.render(
            &REGISTRY,
            &context,
            &mut RenderContext::new(None),
            &mut output,
        ) {
            Ok(()) => Ok(output.0),
            Err(error) if matches!(error.reason(), RenderErrorReason::IOError(_)) => {
                Err(TemplateError::TooMuchOutput)
            }
            Err(error) => Err(TemplateError::failed(error.reason().to_string())),
        }
    }
}

struct Bounded(String);

impl Output for Bounded {
    fn write(&mut self, text: &str) -> std::io::Result<()> {
        if self.0.len() + text.len() > MAX_OUTPUT {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.0.push_str(text);
        Ok(())
    }
}

/// Pays for a call, and for copying those of `values` that are text.
fn charge_call<'a>(
    values: impl IntoIterator<Item = &'a JsonValue>,
) -> Result<(), RenderErrorReason> {
    let bytes: usize = values
        .into_iter()
        .filter_map(JsonValue::as_str)
        .map(str::len)
        .sum();
    meter::charge(CALL + bytes * COPIED_BYTE)
        .map_err(|error| RenderErrorReason::Other(error.to_string()))
}

/// Replaces the engine's `lookup`, whose result is a copy: if that is a map, every later use copies it again.
struct Lookup;

impl HelperDef for Lookup {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        context: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let param = |index| {
            helper
                .param(index)
                .ok_or(RenderErrorReason::ParamNotFoundForIndex("lookup", index))
        };
        let (map, key) = (param(0)?.value(), param(1)?.value());
        let found = key
            .as_str()
            .and_then(|key| map.as_object()?.get_key_value(key));
        charge_call(found.map(|(_, value)| value).into_iter().chain([key]))?;
        Ok(match found {
            Some((name, map @ JsonValue::Object(_)))
                if std::ptr::eq(map, &context.data()[OWNER][name]) =>
            {
                ScopedJson::Context(
                    &context.data()[OWNER][name],
                    vec![OWNER.to_owned(), name.clone()],
                )
            }
            // Only the owner and the context itself hold maps.
            Some((name, JsonValue::Object(_))) => {
                ScopedJson::Context(&context.data()[name], vec![name.clone()])
            }
            Some((_, value)) => ScopedJson::Derived(value.clone()),
            None => ScopedJson::Derived(JsonValue::Null),
        })
    }
}

struct StringHelper(&'static str);

impl HelperDef for StringHelper {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        charge_call(helper.params().iter().map(|param| param.value()))?;
        let scalar = |value: &JsonValue| match value {
            JsonValue::Null => Some(Scalar::Text(String::new())),
            JsonValue::String(text) => Some(Scalar::Text(text.clone())),
            JsonValue::Bool(flag) => Some(Scalar::Bool(*flag)),
            value => value.as_i64().map(Scalar::Int),
        };
        let arguments: Option<Vec<_>> = helper
            .params()
            .iter()
            .map(|param| scalar(param.value()))
            .collect();
        let result = match (self.0, arguments.as_deref()) {
            // Replaced so that a missing key equals "", as in Go templates.
            ("eq" | "ne", Some([a, b])) => Scalar::Bool((a == b) == (self.0 == "eq")),
            _ => strings::call(self.0, arguments).map_err(RenderErrorReason::Other)?,
        };
        Ok(ScopedJson::Derived(match result {
            Scalar::Text(text) => text.into(),
            Scalar::Int(number) => number.into(),
            Scalar::Bool(flag) => flag.into(),
        }))
    }
}

/// Walks a template, refusing what is unknown or unbounded. Handlebars itself renders a typo as nothing.
#[derive(Default)]
struct Names {
    mentions: Mentions,
    block_params: Vec<String>,
    once: RenderPass,
    repeated: RenderPass,
}

#[derive(Clone, Copy, Default)]
struct BlockScope {
    depth: usize,
    in_loop: bool,
    /// Inside `with`, a bare name is a key of the map at hand.
    in_with: bool,
}

impl Names {
    fn pass(&mut self, scope: BlockScope) -> &mut RenderPass {
        if scope.in_loop {
            &mut self.repeated
        } else {
            &mut self.once
        }
    }

    fn template(
        &mut self,
        template: &handlebars::Template,
        scope: BlockScope,
    ) -> Result<(), TemplateError> {
        template
            .elements
            .iter()
            .try_for_each(|element| self.element(element, scope))
    }

    fn element(
        &mut self,
        element: &TemplateElement,
        scope: BlockScope,
    ) -> Result<(), TemplateError> {
        if scope.depth > MAX_OPENERS {
            return Err(TemplateError::TooDeep);
        }
        self.pass(scope).nodes += 1;
        match element {
            TemplateElement::RawString(_) | TemplateElement::Comment(_) => Ok(()),
            TemplateElement::Expression(call) | TemplateElement::HtmlExpression(call) => {
                match &call.name {
                    Parameter::Path(path) if call.params.is_empty() => self.path(path, None, scope),
                    _ => self.call(call, scope, |name| {
                        BUILT_INS.contains(&name) || FUNCTIONS.iter().any(|f| f.0 == name)
                    }),
                }
            }
            TemplateElement::HelperBlock(block) => self.block(block, scope),
            _ => Err(TemplateError::syntax(
                "partials and decorators are not supported",
            )),
        }
    }

    fn call(
        &mut self,
        call: &HelperTemplate,
        scope: BlockScope,
        known: impl Fn(&str) -> bool,
    ) -> Result<(), TemplateError> {
        let name = call.name.as_name().unwrap_or_default();
        if !known(name) {
            return Err(TemplateError::Unknown(name.to_owned()));
        }
        if matches!(name, "gt" | "gte" | "lt" | "lte") {
            self.pass(scope).comparisons += 1;
        }
        if let ("table", [Parameter::Literal(JsonValue::String(table)), ..]) = (name, &*call.params)
        {
            self.mentions.add_table(table);
        }
        if let (
            "lookup",
            [
                Parameter::Path(map),
                Parameter::Literal(JsonValue::String(key)),
            ],
        ) = (name, &*call.params)
            && call.hash.is_empty()
        {
            self.pass(scope).nodes += 2;
            return self.path(map, Some(key), scope);
        }
        call.params
            .iter()
            .chain(call.hash.values())
            .try_for_each(|param| self.param(param, scope))
    }

    fn param(&mut self, param: &Parameter, scope: BlockScope) -> Result<(), TemplateError> {
        self.pass(scope).nodes += 1;
        match param {
            Parameter::Path(path) => self.path(path, None, scope),
            Parameter::Subexpression(inner) => self.element(
                inner.as_element(),
                BlockScope {
                    depth: scope.depth + 1,
                    ..scope
                },
            ),
            Parameter::Literal(literal) if !literal.is_array() && !literal.is_object() => Ok(()),
            _ => Err(TemplateError::syntax(
                "arguments are fields, strings, numbers and booleans",
            )),
        }
    }

    fn block(&mut self, block: &HelperTemplate, outer: BlockScope) -> Result<(), TemplateError> {
        self.call(block, outer, |name| BLOCKS.contains(&name))?;
        let (is_loop, is_with) = (
            block.name.as_name() == Some("each"),
            block.name.as_name() == Some("with"),
        );
        if is_loop && outer.in_loop {
            return Err(TemplateError::syntax("each cannot be nested"));
        }
        let params = match &block.block_param {
            Some(BlockParam::Single(one)) => vec![one],
            Some(BlockParam::Pair((one, two))) => vec![one, two],
            _ => vec![],
        };
        self.block_params.extend(
            params
                .iter()
                .filter_map(|param| param.as_name())
                .map(str::to_owned),
        );
        let beside = BlockScope {
            depth: outer.depth + 1,
            ..outer
        };
        let inside = BlockScope {
            in_loop: outer.in_loop || is_loop,
            in_with: outer.in_with || is_with,
            ..beside
        };
        // Entering a block costs as much as a node, and copies the key at hand.
        self.pass(inside).nodes += 1;
        self.pass(inside).references += 1;
        block
            .template
            .iter()
            .try_for_each(|body| self.template(body, inside))?;
        block
            .inverse
            .iter()
            .try_for_each(|body| self.template(body, beside))
    }

    /// `key` is all that is looked up in the value at `path`, if that is known.
    fn path(
        &mut self,
        path: &Path,
        key: Option<&str>,
        scope: BlockScope,
    ) -> Result<(), TemplateError> {
        self.pass(scope).references += 1;
        let (segments, raw) = match path {
            Path::Relative((segments, raw)) => (segments, raw),
            Path::Local((_, name, _))
                if scope.in_loop && matches!(&**name, "key" | "index" | "first" | "last") =>
            {
                return Ok(());
            }
            Path::Local((_, _, raw)) => return Err(TemplateError::Unknown(raw.clone())),
        };
        let named = |segment: &PathSeg| {
            if let PathSeg::Named(name) = segment {
                Some(name.clone())
            } else {
                None
            }
        };
        let names: Vec<String> = segments.iter().filter_map(named).collect();
        let field = |name: &str| {
            Fields::default()
                .all()
                .into_iter()
                .find(|field| field.1 == name)
                .map(|field| field.2)
        };
        self.pass(scope).nodes += names.len().saturating_sub(1);
        if let [first, rest @ ..] = names.as_slice()
            && first == OWNER
            && !self.block_params.contains(first)
            && !(rest.is_empty() && scope.in_with)
        {
            let rest: Vec<&str> = rest.iter().map(String::as_str).collect();
            self.mentions.add_owner(&rest, key);
            let is_known = matches!(rest[..], [] | ["kind" | "name" | "labels"] | ["labels", _]);
            return if is_known {
                Ok(())
            } else {
                Err(TemplateError::Unknown(raw.clone()))
            };
        }
        let known = match names.as_slice() {
            [] => scope.in_loop || scope.in_with,
            [name] => field(name).is_some() || scope.in_with || self.block_params.contains(name),
            [map, _] => {
                matches!(field(map), Some(Field::Map(_))) || self.block_params.contains(map)
            }
            _ => false,
        };
        match names.as_slice() {
            [] => self.mentions.add_context(),
            [name] => self.mentions.add(TemplateDialect::Handlebars, name, key),
            [name, key, ..] => self
                .mentions
                .add(TemplateDialect::Handlebars, name, Some(key)),
        }
        if known {
            Ok(())
        } else {
            Err(TemplateError::Unknown(raw.clone()))
        }
    }
}
